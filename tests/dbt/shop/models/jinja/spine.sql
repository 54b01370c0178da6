{{ dbt.date_spine('day', dbt.date(2026, 1, 30), dbt.date(2026, 2, 3)) }}
