class Blocked(Exception):
    """A pod or container cannot start yet, for a cause that may go away."""


class ImageMissing(Blocked):
    pass
