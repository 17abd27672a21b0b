"""Reading users' files and objects into arrays, recordings and columns. Nothing is fitted here."""
