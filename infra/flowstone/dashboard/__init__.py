"""A web page on loopback that shows crawls, memory and healing, and takes seeds."""
