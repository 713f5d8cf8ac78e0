/* Makes the wait that its argument names twice, and prints how long each took by three clocks. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define SECONDS 1000
#define FOR (&(struct timespec){SECONDS, 0})
#define MONOTONIC until(CLOCK_MONOTONIC, SECONDS)
#define REALTIME until(CLOCK_REALTIME, SECONDS)
#define CASE(label, timed_out) if (!strcmp(name, label)) return timed_out;
#define FAILS(call) ((call) == -1 && errno == ETIMEDOUT)

static struct timespec *until(clockid_t clock, int seconds) {
    static struct timespec time;
    clock_gettime(clock, &time);
    time.tv_sec += seconds;
    return &time;
}

static int times_out(const char *name) {
    int word = 0, epoll = epoll_create1(0);
    struct epoll_event event;
    sigset_t all;
    sem_t empty;
    pthread_mutex_t locked = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t dated = PTHREAD_COND_INITIALIZER, steady;
    pthread_condattr_t attributes;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL); /* Threads of native libraries often do so. */
    sem_init(&empty, 0, 0);
    pthread_mutex_lock(&locked);
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&steady, &attributes);

    CASE("sleep", !sleep(SECONDS))
    CASE("usleep", !usleep(SECONDS * 1000000U))
    CASE("nanosleep", !nanosleep(FOR, NULL))
    CASE("clock_nanosleep", !clock_nanosleep(CLOCK_MONOTONIC, 0, FOR, NULL))
    CASE("clock_nanosleep-until", !clock_nanosleep(CLOCK_REALTIME, TIMER_ABSTIME, REALTIME, NULL))
    CASE("poll", !poll(NULL, 0, SECONDS * 1000))
    CASE("ppoll", !ppoll(NULL, 0, FOR, &all))
    CASE("select", !select(0, NULL, NULL, NULL, &(struct timeval){SECONDS, 0}))
    CASE("pselect", !pselect(0, NULL, NULL, NULL, FOR, &all))
    CASE("epoll_wait", !epoll_wait(epoll, &event, 1, SECONDS * 1000))
    CASE("epoll_pwait", !epoll_pwait(epoll, &event, 1, SECONDS * 1000, &all))
    CASE("sem_timedwait", FAILS(sem_timedwait(&empty, REALTIME)))
    CASE("sem_clockwait", FAILS(sem_clockwait(&empty, CLOCK_MONOTONIC, MONOTONIC)))
    CASE("cond-realtime", pthread_cond_timedwait(&dated, &locked, REALTIME) == ETIMEDOUT)
    CASE("cond-monotonic", pthread_cond_timedwait(&steady, &locked, MONOTONIC) == ETIMEDOUT)
    CASE("cond_clockwait",
         pthread_cond_clockwait(&dated, &locked, CLOCK_MONOTONIC, MONOTONIC) == ETIMEDOUT)
    CASE("futex", FAILS(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, FOR, NULL, 0)))
    CASE("futex-until",
         FAILS(syscall(SYS_futex, &word, FUTEX_WAIT_BITSET_PRIVATE, 0, MONOTONIC, NULL, -1)))
    /* This deadline is now. Unless the skipped time is taken off it, it is 1000 s away. */
    CASE("mutex-after-a-skip",
         !sleep(SECONDS) && pthread_mutex_timedlock(&locked, until(CLOCK_REALTIME, 0)) == ETIMEDOUT)
    return 0;
}

int main(int count, char **arguments) {
    for (int round = 0; round < 2 && count == 2; round++) {
        struct timeval before, after;
        time_t monotonic = until(CLOCK_MONOTONIC, 0)->tv_sec, seconds = time(NULL);
        gettimeofday(&before, NULL);
        if (!times_out(arguments[1])) return 1;
        gettimeofday(&after, NULL);
        printf("%ld %ld %ld\n", until(CLOCK_MONOTONIC, 0)->tv_sec - monotonic,
               after.tv_sec - before.tv_sec, time(NULL) - seconds);
    }
    return 0;
}
