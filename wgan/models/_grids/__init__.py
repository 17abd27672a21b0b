"""Networks for signals, fields and volumes."""
