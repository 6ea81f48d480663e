"""The customer 360: a row for each person, made of families of columns."""
