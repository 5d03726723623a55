"""Winograd's method for 3x3 convolutions, which trades most products for additions."""
