"""Tells which rows are an erased person's, with no I/O. Loading keeps them out, and `privacy` takes them out."""

from seamline.privacy.filter.rejects import sift_rejects
from seamline.privacy.filter.roles import Roles, roles_of
from seamline.privacy.filter.sieve import Sieve, Sifted

__all__ = ["Roles", "Sieve", "Sifted", "roles_of", "sift_rejects"]
