"""Invents the retailer's customers, and the files in which three systems describe them."""
