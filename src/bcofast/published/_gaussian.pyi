from bcofast.sets import ConvexSet

class Gaussian:
    def __init__(self, domain: ConvexSet) -> None: ...
