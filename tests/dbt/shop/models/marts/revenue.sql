{{ config(alias='revenue_by_customer', post_hook="update {{ this }} set cents = cents + 1") }}
select customer_id, sum({{ tools.cents('amount') }})::bigint as cents from {{ ref('paid') }} group by 1
