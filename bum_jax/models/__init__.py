"""Trunks, the stochastic head, the discriminator and pretrained weights."""
