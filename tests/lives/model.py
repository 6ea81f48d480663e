"""The truth of a shop's life, worked out plainly from what its senders have delivered."""

import hashlib

DELETE = "DELETE"


class Model:
    def __init__(self):
        self.customer_files = {}
        """Each day's changes that lie readable in the drop: rows of id, name and email."""
        self.undone = set()
        self.member_files = {}
        """Each day's snapshot: the tier of each id."""
        self.opted_out = set()
        self.erased = set()
        self.normaliser, self.with_tier = "email", False

    def customers(self):
        rows = {}
        for day in sorted(self.customer_files.keys() - self.undone):
            rows |= {key: (name, email) for key, name, email in self.customer_files[day]}
        return {key: row for key, row in rows.items() if row[0] != DELETE and key not in self.erased}

    def members(self):
        return {key: tier for key, tier in self.member_files[max(self.member_files)].items() if key not in self.erased}

    def reachable(self):
        return {key: email for key, (_, email) in self.customers().items() if email and email not in self.opted_out}

    def audience(self):
        """The rows that the agency should hold."""
        tiers, rows = self.members(), []
        for key, email in self.reachable().items():
            if tiers.get(key) in ("gold", "silver"):
                rows.append({"email": self._hashed(email)} | ({"tier": tiers[key]} if self.with_tier else {}))
        return sorted(rows, key=lambda row: sorted(row.items()))

    def _hashed(self, email):
        mailbox, _, domain = email.partition("@")
        mailbox = mailbox.replace(".", "") if self.normaliser == "google_email" else mailbox
        return hashlib.sha256(f"{mailbox}@{domain}".encode()).hexdigest()
