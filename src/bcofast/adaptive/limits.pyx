"""Keeps steps within the measured limits, as sequential quadratic programming does."""

cimport cython
from libc.math cimport INFINITY, NAN, fabs, sqrt
from libc.string cimport memcpy

from bcofast.core.kernels cimport vec
from bcofast.estimation.limit cimport Estimate
from bcofast.estimation.matrices cimport clear, padded

cdef double RETREAT = 0.7  # the share of what is in reach that is demanded of one step
cdef double SHORTEST = 0.3  # a step that keeps less than this share is better solved again
cdef double OVERSHOOT = 1.2  # of a correction, so that one is usually enough
# A breach's first and highest price, over the ratio of the slopes' scales, and its growth.
cdef double FIRST_PENALTY = 0.3, DEAREST = 1e6, PENALTY_GROWTH = 1.5

cdef enum:
    CORRECTIONS = 3
    FIRST_ROUNDS = 4  # of an epoch, after which a limit without a fit is taken to be constant


cdef inline bint has_fit(void *limit) noexcept nogil:
    return (<Limit>limit).model.has_fit()


@cython.final
cdef class Limits(Stateful):
    def __init__(self, bounds, TrustRegion region not None):
        cdef Py_ssize_t k, n = region.curved
        self.count, self.curved, self.region, self.loss = len(bounds), n, region, region.model
        self.curvature = self.loss.curvature
        if not self.count:
            return
        self.limits = <void **>self.scratch(self.count)
        for k, bound in enumerate(bounds):
            limit = Limit(self.loss, bound, f"measured_{k}")
            self.keep_part(str(k), limit)
            self.limits[k] = <void *>limit
        self.curvature = Curvature(n, self.loss.curvature.axes != NULL)
        self.keep_part("curvature", self.curvature)
        self.prices = self.keep_doubles("prices", self.count)
        self.next_prices = self.keep_doubles("next_prices", self.count)
        self.keep_int("breaches", &self.breaches)
        self.keep_int("returned", &self.returned)
        self.keep_int("is_breached", &self.is_breached)
        self.linearised = <Linearised *>self.scratch(self.count * (sizeof(Linearised) // 8))
        self.gradient = self.scratch(padded(region.size + 1))
        self.coefficients = self.scratch(self.loss.filter.stride)
        self.work = self.scratch(padded(n) if self.curvature.axes == NULL else n * n)

    # Learning.

    cdef void begin(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.count):
            self.region.lend_axes((<Limit>self.limits[k]).model)

    cdef void note(self, const double *measured) noexcept nogil:
        """`measured` is NULL for a round that failed."""
        cdef Py_ssize_t k
        for k in range(self.count):
            (<Limit>self.limits[k]).note(NAN if measured == NULL else measured[k])
        if self.count and measured != NULL:
            self.breaches = (self.breaches + 1) * self.was_over()

    cdef bint is_due(self) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.count):
            if (<Limit>self.limits[k]).model.is_due():
                return True
        return False

    cdef void refit(self) noexcept nogil:
        """It follows the loss's refit, and so all the models share one origin."""
        cdef Py_ssize_t k, n = self.curved
        cdef bint is_dense = self.curvature.axes != NULL
        if not self.count:
            return
        clear(self.work, n * n if is_dense else n)
        if is_dense:
            self.loss.curvature.add_to(self.work, 1)
        for k in range(self.count - 1, -1, -1):  # the order of the followers' chain
            if self.prices[k]:
                self.region.ranges.extend((<Limit>self.limits[k]).model, self.region.center)
            (<Limit>self.limits[k]).refit(self.loss.origin, self.loss.widths, self.region.radius)
            self.prices[k] = self.next_prices[k] * has_fit(self.limits[k])
            (<Limit>self.limits[k]).model.curvature.add_to(self.work, self.prices[k])
        if is_dense:
            self.curvature.decompose(self.work)
        else:
            vec.combine(self.curvature.values, 1, self.work, 1, self.loss.curvature.values, n)
            memcpy(self.curvature.stiff, self.loss.curvature.stiff, n * sizeof(double))

    cdef void restart(self, int64_t first) noexcept nogil:
        cdef Py_ssize_t k
        for k in range(self.count):
            (<Limit>self.limits[k]).model.restart(first, False)

    cdef Py_ssize_t safe_row(self, Py_ssize_t first) noexcept nogil:
        """The latest row that kept the limits, and has not been returned to in vain; or -1."""
        cdef Py_ssize_t row
        first = max(first, self.loss.store.row_of(self.returned))
        for row in range(self.loss.store.count - 1, first - 1, -1):
            if self.has_held(row, 0):
                return row
        return -1

    cdef double noise(self) noexcept nogil:
        """What the limits add to the noise of the Lagrangian."""
        cdef Py_ssize_t k
        cdef double total = 0
        for k in range(self.count):
            total += self.prices[k] * (<Limit>self.limits[k]).model.noise.now.sd
        return total

    cdef bint was_over(self) noexcept nogil:
        """Whether one of the latest measurements was over its limit."""
        cdef Py_ssize_t k
        for k in range(self.count):
            if (<Limit>self.limits[k]).latest > 0:
                return True
        return False

    cdef bint has_held(self, Py_ssize_t row, double noises) noexcept nogil:
        """Whether this row's own measurements show it to be this far within the limits."""
        cdef Py_ssize_t k
        for k in range(self.count):
            if not (<Limit>self.limits[k]).has_held(row, noises):
                return False
        return True

    cdef bint is_unknown(self) noexcept nogil:
        """Whether a limit has no model yet, and so the loss must not be followed."""
        cdef Py_ssize_t k
        for k in range(self.count):
            if not has_fit(self.limits[k]) and (
                (<Limit>self.limits[k]).model.age() < FIRST_ROUNDS
                or (<Limit>self.limits[k]).latest > 0
            ):
                return True
        return False

    cdef Py_ssize_t flat_breaches(self) noexcept nogil:
        """The rounds for which a measurement has been over its limit, without any slope."""
        cdef Py_ssize_t k, most = 0
        for k in range(self.count):
            most = max(most, (<Limit>self.limits[k]).plateau)
        return most

    # Planning.

    cdef void add_draws(self, double *slopes, const double *normals,
                        const double *point) noexcept nogil:
        """Add each limit's part of a draw of the error in the Lagrangian's slopes."""
        cdef Py_ssize_t k
        for k in range(self.count):
            if self.prices[k] and has_fit(self.limits[k]):
                clear(self.coefficients, self.loss.filter.stride)
                (<Limit>self.limits[k]).model.filter.draw(self.coefficients, normals)
                (<Limit>self.limits[k]).model.slopes_for(self.gradient, self.coefficients, point)
                vec.add_scaled(slopes, self.prices[k] * (<Limit>self.limits[k]).model.draw_share(),
                               self.gradient, self.region.size)

    cdef void add_prices(self, double *slopes, const double *point) noexcept nogil:
        """Charge each category for what it takes of the limits."""
        cdef Py_ssize_t k, n = self.curved
        for k in range(self.count):
            if self.prices[k] and has_fit(self.limits[k]):
                (<Limit>self.limits[k]).model.slopes_for(
                    self.gradient, (<Limit>self.limits[k]).model.filter.slopes, point
                )
                vec.add_scaled(slopes + n, self.prices[k], self.gradient + n, self.region.size - n)

    cdef double shortfall(self, const double *point, double margins, bint may_step) noexcept nogil:
        """The limits' total excess, or what a step from the point would leave of it."""
        cdef Py_ssize_t k
        cdef double excess, total = 0
        for k in range(self.count):
            if has_fit(self.limits[k]):
                excess = (<Limit>self.limits[k]).excess(point, margins)
                if excess > 0 and may_step:
                    (<Limit>self.limits[k]).write_gradient(self.gradient, point)
                    excess -= RETREAT * self.reach(k)
                total += max(excess, 0.0) / (<Limit>self.limits[k]).model.scales.slope
        return total

    cdef bint write_retreat(self, double *direction, const double *point,
                            double margins) noexcept nogil:
        """The way back within the limits. Returns whether the point is over any."""
        cdef Py_ssize_t k, n = self.curved
        cdef bint is_over = False
        clear(direction, n)
        for k in range(self.count):
            if has_fit(self.limits[k]) and (<Limit>self.limits[k]).excess(point, margins) > 0:
                (<Limit>self.limits[k]).write_gradient(self.gradient, point)
                vec.add_scaled(direction, -1 / (<Limit>self.limits[k]).model.scales.slope,
                               self.gradient, n)
                is_over = True
        return is_over

    cdef double reach(self, Py_ssize_t k) noexcept nogil:
        """How far one step from the focus can lower the limit whose `gradient` this is.

        Newton's step bounds it too, so a limit that cannot be met is taken to its least value.
        """
        cdef Py_ssize_t i, n = self.curved
        cdef double value, total = 0
        for i in range(n):
            value = self.region.focus[i]
            value -= self.region.step_from(i, value, -1 if self.gradient[i] > 0 else 1)
            total += fabs(self.gradient[i] * value) / self.loss.widths[i]
        (<Limit>self.limits[k]).model.curvature.solve(self.work, self.gradient, 0)
        return min(total, vec.dot(self.work, self.gradient, n))

    cdef void linearise(self, Planner planner, const double *point, double margins) noexcept nogil:
        """Write the planner's first normals, and what each limit demands of a step from here."""
        cdef Py_ssize_t k, n = self.curved
        cdef Linearised *limit
        cdef Estimate found
        planner.release(self.count)
        for k in range(self.count):
            limit = self.linearised + k
            limit[0] = Linearised(0, 0, 0, 0)
            clear(self.gradient, n)
            if has_fit(self.limits[k]):
                found = (<Limit>self.limits[k]).estimate(point)
                limit.mean = found.mean
                limit.excess = limit.demand = (<Limit>self.limits[k]).upper_bound(found, margins)
                (<Limit>self.limits[k]).write_gradient(self.gradient, point)
                limit.length = sqrt(vec.dot(self.gradient, self.gradient, n))
                if limit.excess > 0:
                    limit.demand = min(limit.excess, RETREAT * self.reach(k))
            vec.affine(planner.normals + k * n, 0, 1 / limit.length if limit.length else 0,
                       self.gradient, n)

    cdef int solve(self, Planner planner, double *step, double *point, const double *slopes,
                   double margins, bint is_central) except -1 nogil:
        """As the planner's own. The point has its categories and features, and is overwritten."""
        cdef Py_ssize_t k, turn, n = self.curved
        cdef const double *inside = self.region.inside
        cdef double share = 1, level
        cdef bint has_conflict
        cdef Linearised *limit
        self.place(point, inside)
        self.linearise(planner, point, margins)
        for turn in range(CORRECTIONS + 1):
            for k in range(self.count):
                limit, level = self.linearised + k, vec.dot(planner.normals + k * n, inside, n)
                planner.sides[k] = level - limit.demand / limit.length if limit.length else INFINITY
            has_conflict = planner.solve(step, slopes, inside, is_central)
            if is_central and not turn:
                self.note_prices(planner)
            self.place(point, step)
            self.is_settled, share = not has_conflict, 1
            for k in range(self.count):
                limit = self.linearised + k
                if limit.length and limit.mean <= 0:
                    share = min(share, self.correct(planner, k, step, point, margins))
                if has_conflict:
                    limit.demand = min(limit.demand, max(limit.excess, 0.0) / 4 ** (turn + 1))
            if self.is_settled:
                break
        if share < 1:  # where the limit is convex, a shorter step is enough
            vec.combine(step, share, step, 1 - share, inside, n)
        return 0

    cdef double correct(self, Planner planner, Py_ssize_t k, const double *step,
                        const double *point, double margins) noexcept nogil:
        """Demand more if the step ends over this limit. Returns the share of it that is safe."""
        cdef Linearised *limit = self.linearised + k
        cdef Py_ssize_t n = self.curved
        cdef const double *normal = planner.normals + k * n
        cdef double excess = (<Limit>self.limits[k]).excess(point, margins)
        cdef double allowed = max(limit.excess, 0.0)
        # A margin that is out of reach need only not shrink.
        cdef double wanted = allowed if limit.demand < limit.excess else 0
        cdef double share = 1
        if excess > allowed:
            share = (allowed - limit.excess) / (excess - limit.excess)
        if excess > wanted and (share == 1 or share < SHORTEST):
            self.is_settled = False
            limit.demand = OVERSHOOT * (excess - wanted) + limit.length * (
                vec.dot(normal, self.region.inside, n) - vec.dot(normal, step, n)
            )
        return share

    cdef void note_prices(self, Planner planner) noexcept nogil:
        """A breach's price grows, as in a penalty method, until only the breach matters."""
        cdef Py_ssize_t k
        cdef double unit, price
        for k in range(self.count):
            if self.linearised[k].length:
                unit = (self.loss.scales.slope or 1) / (<Limit>self.limits[k]).model.scales.slope
                price = max(planner.prices[k] / self.linearised[k].length, self.next_prices[k] / 2)
                if self.linearised[k].mean > 0:
                    price = max(price, PENALTY_GROWTH * self.prices[k], FIRST_PENALTY * unit)
                self.next_prices[k] = min(price, DEAREST * unit)

    cdef void place(self, double *point, const double *step) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(self.curved):
            point[i] = self.loss.origin[i] + self.loss.widths[i] * step[i]
