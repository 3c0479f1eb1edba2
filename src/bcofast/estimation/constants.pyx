"""Every tuned constant of the default learners. docs/method.md says how they were set.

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
    # Contexts (14) to (19).
    policy_sd=0.5,  # of all the features' effects on a slope together, over the slopes' scale
    level_sd=0.13,  # the same for the level
    admission=7,  # the squared z-score that brings in a feature
    secant=0.5,  # in a feature's widths
    lead=1.3,  # how far the best action may lie beyond recent offsets from the policy, in radii
    policy_step=1.4,  # the most that the policy moves between refits, in radii
    optimism=2.5,  # standard errors by which a draw takes the curvature to be lower
    flattest=0.12,  # the least share of the curvature that it leaves
    # Measured limits (24) and (25).
    limit_shift=0.3,  # the share of the limit that is added before the logarithm
    limit_bowl=1,  # in place of `bowl`
    limit_margin=1.4,  # standard errors that the centre keeps clear of a limit
    limit_misfit=0.5,  # and the share of the model's likely error
    limit_room=0.15,  # the most that a standard error counts, over the largest slack seen
    # Seeds (26).
    first_nugget=0.3,
    useful_nugget=0.5,  # the most at which seeds count as useful
    seeded_draw=1.25,  # c in (11)
    # Logarithmic axes (27).
    knee=1e-3,  # where such an axis turns linear, over the start's distance from the bound
    folds=4.5,  # in one width
    homing=1.2,  # the pull towards the start, in standard errors of the slope (28)
    # Leaving the start (29), and past measurements (30).
    axis_evidence=1.8,  # the log-likelihood that the axes must have, for each
    choice_evidence=2,  # standard errors by which a value must beat the start's
    clear_gain=4.5,  # standard errors, below which the start is measured again
    fading=8,  # rounds for each axis, in which past rows lose seven eighths of their weight
    tolerated=3,  # the rise in the noise beyond which they lose it faster
    # The model of ContextualOptimizer, (20) and (21).
    weight_sd=1.4,  # of all the features' effects on the best score together, in reaches
    set_share=1.2,  # the most that a weight's prior takes of its deviation over the set
    score_level_sd=0.16,  # of the features' effects on the level, over the shape's scale
    first_shape=1.4,  # the shape's first scale, over the first slope
    shape_mean=0.38,  # the first guess at its two broad terms, over that scale
    score_noise=3.8,  # the first noise, over that of Optimizer
    skew=0.15,  # an odd term's deviation, over its even partners
    kink_doubt=1,  # standard errors by which the sharp terms are taken low
    score_floor=1.2,  # the least curvature over the reach, in standard errors of a mean loss
    slope_doubt=9,  # the rise that the best score's error counts as, through the slope
    curvature_doubt=1.4,  # and through the curvature
    wild=0.38,  # the share of a feature's great steps in the loss that counts as noise
    score_drift=9,  # in place of drift_evidence, as the slopes are known only to first order
    prominence=0.4,  # how far a feature that makes the loss leap is taken to move the best score
    # Its probes, (22) and (23).
    score_draw=1.4,  # the larger probe, in standard deviations of the best score
    blind=0.8,  # that deviation while there is no fit, in reaches
    cautious=0.3,  # the size from which tests grow slowly
    test_growth=1.45,
    test_shrinkage=1.4,
    ordinary_share=0.7,  # of the losses, above which one is unusual
    plausible=0.7,  # the evidence at which the model begins
    settled=6,  # and that at which the staircase ends
    tests=5,  # after that, while the rounds grow e-fold
    test_stake=1.7,  # their rise, in noises
    first_reach=0.7,  # over the staircase's size
    reach_share=0.46,  # the least reach, over the weights' travel
    pace=0.32,  # the most that the played weights move in a round, in reaches
    roam=5,  # and the furthest that they go
    # Other valleys, (32) to (34).
    valley_turns=35,  # in which their spacing grows e-fold
    valley_delay=50,  # the rounds of waiting for each unit that a turn has cost
    valley_budget=0.1,  # the most that a turn may be expected to cost, in units a round
    disorder=0.1,  # the share of surprising cells that shows several valleys
    quiet=0.2,  # the noise's range, in units, below which the thrift falls
    least_thrift=0.3,
    rugged_share=0.7,  # of the turns, that may look anywhere while the model does not fit
    switch_share=0.7,  # of the others, that try another value of a switch
    branch_turns=4,  # that each branch of a conditional space gets, whatever they cost
    branch_spacing=4,  # rounds
    negligible=0.03,  # units
    rank_optimism=1,  # standard deviations of the surrogate
    rank_nugget=0.1,
    rank_length=0.7,  # its length scale, in widths
)


def values():
    """The constants, by name."""
    return tuned


def replace(**changes):
    """Change constants for the whole process. It is for the search in bench/ alone."""
    global tuned
    tuned = values() | changes
