select * from {{ ref('prices') }} union all select price * 10 from {{ ref('shop', 'prices', v=1) }}
