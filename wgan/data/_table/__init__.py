"""Tables: files become cells, cells become typed columns, and columns become codes."""
