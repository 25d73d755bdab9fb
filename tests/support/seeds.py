import os


def seeds(variable, default):
    """The range that an environment variable gives, such as 200:300."""
    return range(*map(int, os.environ.get(variable, default).split(":")))
