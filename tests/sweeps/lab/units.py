"""A module of the user's own, which a measure imports. Never change it: see lab.py."""


def scaled(value):
    return 1 * value
