"""Files and other raw values to typed rows."""
