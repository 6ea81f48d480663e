"""Tells which rows are an erased person's, with no I/O. Loading keeps them out, and `privacy` takes them out."""

from seamline.suppression.rejects import sift_rejects
from seamline.suppression.roles import Roles, roles_of
from seamline.suppression.sieve import Sieve, Sifted

__all__ = ["Roles", "Sieve", "Sifted", "roles_of", "sift_rejects"]
