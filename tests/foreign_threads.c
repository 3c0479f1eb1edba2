/* Calls a learner from threads that Python did not start. */
#include <math.h>
#include <pthread.h>
#include <stddef.h>

#include "bcofast.h"

enum { THREADS = 4 };

typedef struct {
    const bcofast_learner *learner;
    int64_t rounds, surprises;
} Job;

static void *work(void *argument) {
    Job *job = argument;
    const bcofast_learner *learner = job->learner;
    double x[8];
    for (int64_t t = 0; t < job->rounds; t++) {
        int64_t ticket = learner->ask(learner->state, NULL, x);
        if (t % 1000 == 0)
            job->surprises += learner->tell(learner->state, ticket, -INFINITY, NULL) != BCOFAST_INVALID;
        job->surprises += learner->tell(learner->state, ticket, x[0] * x[0], NULL) != BCOFAST_OK;
    }
    return NULL;
}

/* Returns how many calls gave an unexpected status. */
int play_in_threads(const bcofast_learner *learner, int rounds) {
    pthread_t threads[THREADS];
    Job jobs[THREADS];
    int surprises = 0;
    for (int i = 0; i < THREADS; i++) {
        jobs[i] = (Job){learner, rounds, 0};
        pthread_create(&threads[i], NULL, work, &jobs[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        surprises += jobs[i].surprises;
    }
    return surprises;
}
