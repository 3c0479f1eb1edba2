# Each is described where constants.pyx sets it.
cdef struct Constants:
    double reach
    double bowl
    double axes_sd
    double pairs_sd
    double pull
    double scale_margin
    double first_slope
    double first_noise
    double misfit
    double sharing
    double clip
    double excess_reach
    double level_evidence
    double drift_evidence
    double change_evidence
    double curvature_floor
    double trust_floor
    double stiff_probes
    double stake
    double axis_probes
    double radius
    double step
    double keep
    double span
    double resolution
    double widening
    double loudness
    double margin
    double caution
    double border_evidence
    double policy_sd
    double level_sd
    double admission
    double secant
    double lead
    double stray
    double policy_step


cdef Constants tuned
