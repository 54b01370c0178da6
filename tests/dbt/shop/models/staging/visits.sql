select visits.*, rate from {{ source('files', 'visits') }}, {{ source('files', 'rates') }}
