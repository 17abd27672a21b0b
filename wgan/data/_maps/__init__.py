"""Two sets of vectors without pairs: a source, and the target that a map moves it onto."""
