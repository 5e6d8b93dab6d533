"""The labelling loop: how far its estimates can be trusted, and how much its advice helps."""
