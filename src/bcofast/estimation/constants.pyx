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
    curvature_draw=0,
    least_curvature=0.15,
    context_misfit=0.02,
    pairs=1,
    optimism=0,
    share_prior=1,
    slab_prior=1,
    context_draw=1,
    score_budget=1,
    blind=0.7,
    set_share=1.5,
    second_order=0.7,
    weight_sd=1.7,
    first_shape=0.4,
    first_share=0.8,
    score_level=0.1,
    score_excess=1,
    sharpness=0.6,
    shape_mean=0.4,
    skew=0.5,
    recall=0.5,
    shape_scale=1,
    score_floor=1,
    reach_doubt=0,
    score_resolution=0.7,
    reach_growth=0.1,
    scale_evidence=1.5,
    score_draw=1.2,
    score_optimism=0,
    score_least=0.4,
    first_reach=0.6,
    score_border=0.3,
    near=0.4,
    control_mean=0.7,
    control_sd=0.5,
    doubt_power=0,
    first_order=1,
    reach_follows=0.7,
    freedom=10,
    shape_prior=0.0,
    shape_doubt=0.8,
    score_noise=0.7,
    sharp_first=0,
    score_stake=2.5,
    test_rate=10,
    test_spacing=6,
    test_least=0.1,
    suspect_growth=1.3,
    score_pseudo=0.5,
    test_reach=0.5,
    broad_price=0,
    score_sharing=0.01,
    context_sharing=0.28,
    scale_drift=1.2,
    test_most=2,
    occam=0,
    context_occam=0,
    score_occam=0,
    occam_most=0.6,
    mode=0,
    error_rate=1,
    scout_variance=0.5,
    control_evidence=1.5,
    scout_growth=1.6,
    cautious=0.04,
    gross=5,
    tail=1,
    suspect_share=1.5,
    test_growth=1.5,
    prominence=0.5,
    costly=1,
    confirmed=11,
    confirm_spacing=3,
    reach_model=1,
    least_baseline=10,
    small=0.8,
    suspicion=1.3,
    most_suspicion=6,
    plausible=0.4,
    prominent=1,
    scout_rank=0.78,
    scout_shrink=1.4,
    refresh=1.5,
    pace=0.3,
    roam=2,
    retreat=0.5,
    scout_hit=0.7,
    wild=0.3,
)


def values():
    """The constants, by name."""
    return tuned


def replace(**changes):
    """Change constants for the whole process. It is for the search in bench/ alone."""
    global tuned
    tuned = values() | changes
