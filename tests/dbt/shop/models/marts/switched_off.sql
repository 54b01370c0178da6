select {{ var('not_set') }} from {{ ref('not_there') }}
