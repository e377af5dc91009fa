"""The networks, their weight files, and the back ends that run them."""
