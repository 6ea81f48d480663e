"""One parser and one canonical form for each kind of identifier: email, phone, name, address, date and key."""
