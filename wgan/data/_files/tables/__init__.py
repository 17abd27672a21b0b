"""From a table in any format to typed columns."""
