"""The casting rules, as SQL. Sources, models and the file tools all use these and no others."""
