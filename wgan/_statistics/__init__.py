"""What both the data's codecs and the networks fit to numbers."""
