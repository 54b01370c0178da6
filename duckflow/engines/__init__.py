"""Where SQL runs and tables live."""
