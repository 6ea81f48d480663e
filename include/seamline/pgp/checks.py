"""What `seamline check` can learn from a project's key files. Keys in connections are checked when they are used."""

import os

from seamline.config.pgp import Decryption, Encryption
from seamline.config.problems import Problem
from seamline.config.project import Project
from seamline.connections import Connections
from seamline.errors import ConfigError
from seamline.pgp.decrypt import open_keyring
from seamline.pgp.encrypt import open_recipient


def problems(project: Project, connections: Connections) -> tuple[list[Problem], list[str]]:
    """The problems and the warnings that come of trying each key file."""
    sections = [(("couriers", name, "pgp"), courier.pgp) for name, courier in project.couriers.items()]
    targets = [(("destinations", name, "pgp"), target.encryption) for name, target in project.destinations.items()]
    found, warnings = [], []
    for keys, settings in (*sections, *targets):
        if settings and settings.key_file:
            try:
                warnings += [f"{'.'.join(keys)}: {warning}" for warning in _try_out(settings, connections)]
            except ConfigError as error:
                found.append(Problem(str(error), keys))
    return found, warnings


def _try_out(settings: Decryption | Encryption, connections: Connections) -> list[str]:
    if isinstance(settings, Encryption):
        with open_recipient(settings, connections) as recipient:
            return recipient.warnings
    # Private keys and passphrases are often only on the workers, and `check` also runs on laptops and in CI.
    if settings.key_file and not os.access(settings.key_file, os.R_OK):
        return [f"{settings.key_file} cannot be read here. Runs need it; `seamline keys generate` makes one."]
    if settings.passphrase_env and not os.environ.get(settings.passphrase_env):
        with open_keyring(settings.model_copy(update={"passphrase_env": None}), connections) as keyring:
            return [*keyring.warnings, f"the variable {settings.passphrase_env} is not set here. Runs need it."]
    with open_keyring(settings, connections) as keyring:
        keyring.check_passphrase()
        return keyring.warnings
