"""Every tuned constant of `Optimizer`. bench/search_constants.py sets them.

The numbers in brackets are the equations of docs/method.md. Lengths are in widths.
"""

tuned = Constants(
    # The prior (4).
    reach=0.46,  # the distance to the optimum on each axis
    bowl=0.43,  # the mean curvature, as a share of slope / reach
    axes_sd=0.48,  # of one axis's own curvature, as a share of the shared one
    pairs_sd=0.44,  # the same for all the pairs of one axis together
    pull=0.16,  # the share of the slope that a bowl about the start would have
    scale_margin=0.49,  # pseudo-observations that keep the slopes' scale above its estimate
    first_slope=2.4,  # times the first losses' spread over their points' distance
    first_noise=0.15,  # times that spread
    # The residuals (5) to (7).
    misfit=0.2,  # the prior error of the model, as a share of its rise
    sharing=0.28,  # how far rows share that error, for each row per term
    clip=4.2,  # in standard deviations
    excess_reach=0.7,  # the distance over which outliers may move the optimum
    # Change (3), (8) and (9), as log-likelihood ratios.
    level_evidence=4.9,  # for a wandering level
    drift_evidence=12,  # for moving slopes
    change_evidence=15,  # for a jump
    # Probes (10) and (11).
    curvature_floor=0.074,  # in the curvature's own standard errors
    trust_floor=0.17,  # as a share of what would keep a draw within the trust region
    stiff_probes=0.35,  # the share of a draw's cost that goes on the stiff direction
    stake=2.3,  # the most that a draw may cost, in noises times √d
    axis_probes=0.7,  # on each axis, while the rounds grow e-fold
    # The trust region (12).
    radius=0.135,
    step=1,  # the most that the centre moves between refits, in radii
    keep=0.75,  # the share of its distance from a bound that a step keeps
    span=5.4,  # a width, in distances from the nearer bound
    resolution=0.47,  # the rise over a radius, in noises, below which a width is too narrow
    widening=22,  # rounds for each axis, in which the widths may first grow e-fold
    loudness=0.25,  # how readily the radius grows with the noise
    # Failures (13), in log-odds.
    margin=2.7,  # kept from a border
    caution=0.6,  # more, for each e-fold of the failures so far
    border_evidence=1.1,  # that NaN must give for each of a border's first coordinates
    policy_sd=0.5,
    level_sd=0.1,
    admission=5,
    secant=0.7,
    lead=1,
    stray=1,
    policy_step=1.5,
)


def values():
    """The constants, by name."""
    return tuned


def replace(**changes):
    """Change constants for the whole process. It is for the search in bench/ alone."""
    global tuned
    tuned = values() | changes
