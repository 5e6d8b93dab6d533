"""Where data lies, how to read it, and who its rows are: what reading and writing share."""
