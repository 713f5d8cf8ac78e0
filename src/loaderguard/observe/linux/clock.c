/* A clock that an observer can move forward, for every process that preloads this library.
 *
 * The processes and the observer share one file. It holds an offset, which is added to each
 * reading of the time and taken off each absolute deadline. It also holds a table in which a
 * thread records its deadline for as long as it is in a timed wait.
 *
 * The kernel's timers know nothing of the offset, so a wait that began before a jump would last
 * too long. The observer therefore signals each thread whose deadline has passed, and the wrapper
 * repeats the call with the time that is left, which is none. Threads whose deadline has not
 * passed are never signalled: repeating their calls could swallow another signal's EINTR.
 *
 * `shared_clock.py` is the other side, and has the same layout and signal.
 */
#undef _FORTIFY_SOURCE /* It would define some of these functions inline. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#if !defined(__GLIBC__) || !defined(__LP64__)
#error "the clock needs 64-bit glibc"
#endif

#define WAKE_SIGNAL (SIGRTMIN + 6)
#define SLOTS 511
#define MILLISECOND 1000000LL
#define SECOND 1000000000LL
/* A wait for the GIL takes 5 ms and is not sleep. It goes unrecorded, which forbids a jump. */
#define SHORTEST_RECORDED (5 * MILLISECOND)
/* Longer times are cut to this many seconds, so that no sum of nanoseconds overflows. */
#define LONGEST_SECONDS (1LL << 32)

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_SEQ_CST)

typedef struct timespec timespec;

struct slot {
    int64_t thread, deadline;
};

static struct {
    int64_t offset;
    int64_t has_kernel_timer;
    struct slot slots[SLOTS];
} *shared;

/* The calling thread's timed wait. It is not on the stack, which a longjmp could unwind. */
static __thread __attribute__((tls_model("initial-exec"))) struct {
    struct slot *slot;
    int64_t deadline; /* This is on the shifted monotonic clock. */
    timespec *condition_limit;
    timespec limit;
    volatile sig_atomic_t was_woken;
} waiting;

static void *look_up(void **cache, const char *name, const char *version) {
    void *found = LOAD(*cache);
    if (!found) {
        /* Some releases of dlsym give a symbol's oldest version, which has other structures. */
        found = version ? dlvsym(RTLD_NEXT, name, version) : NULL;
        found = found ? found : dlsym(RTLD_NEXT, name);
        STORE(*cache, found);
    }
    return found;
}

#define REAL_VERSION(name, version) \
    ({ static void *cache; (__typeof__(&name))look_up(&cache, #name, version); })
#define REAL(name) REAL_VERSION(name, NULL)

static int real_time(clockid_t clock, timespec *time) { return REAL(clock_gettime)(clock, time); }

__attribute__((constructor)) static void attach(void) {
    int saved = errno;
    timespec unused;
    real_time(CLOCK_MONOTONIC, &unused); /* The signal handler must not be the first to call it. */
    const char *path = getenv("LOADERGUARD_CLOCK");
    int file = path ? open(path, O_RDWR | O_CLOEXEC) : -1;
    if (file >= 0) {
        void *memory = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        close(file);
        if (memory != MAP_FAILED) shared = memory;
    }
    errno = saved;
}

/* A process that was forked before it had a file calls this, once the environment names one. */
int loaderguard_clock_attach(void) {
    attach();
    return shared != NULL;
}

/* Reading the time */

static int64_t offset(void) { return shared ? LOAD(shared->offset) : 0; }

static int is_shifted(clockid_t clock) {
    return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI ||
           clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_COARSE ||
           clock == CLOCK_MONOTONIC_RAW || clock == CLOCK_BOOTTIME;
}

static int is_valid(const timespec *time) {
    return time && time->tv_sec >= 0 && time->tv_nsec >= 0 && time->tv_nsec < SECOND;
}

static int64_t nanoseconds(const timespec *time) {
    return (time->tv_sec < LONGEST_SECONDS ? time->tv_sec : LONGEST_SECONDS) * SECOND +
           time->tv_nsec;
}

static timespec as_timespec(int64_t time) { return (timespec){time / SECOND, time % SECOND}; }

int clock_gettime(clockid_t clock, timespec *time) {
    int result = real_time(clock, time);
    if (result == 0 && is_shifted(clock)) *time = as_timespec(nanoseconds(time) + offset());
    return result;
}

static int64_t now(clockid_t clock) {
    timespec time = {0, 0};
    real_time(clock, &time);
    return nanoseconds(&time) + offset();
}

/* The type of its second parameter differs between releases of glibc. */
int shifted_gettimeofday(struct timeval *time, void *zone) __asm__("gettimeofday");
int shifted_gettimeofday(struct timeval *time, void *zone) {
    struct timeval unused;
    int result = zone ? REAL(gettimeofday)(&unused, zone) : 0;
    int64_t shifted = now(CLOCK_REALTIME);
    if (time) *time = (struct timeval){shifted / SECOND, shifted % SECOND / 1000};
    return result;
}

time_t time(time_t *copy) {
    time_t seconds = now(CLOCK_REALTIME_COARSE) / SECOND;
    if (copy) *copy = seconds;
    return seconds;
}

int timespec_get(timespec *time, int base) {
    if (base != TIME_UTC) return REAL(timespec_get)(time, base);
    *time = as_timespec(now(CLOCK_REALTIME));
    return base;
}

/* An absolute deadline as the kernel counts. It is never zero, which would disarm a timer. */
static const timespec *unshifted(const timespec *deadline, timespec *result) {
    if (!is_valid(deadline) || !nanoseconds(deadline)) return deadline;
    int64_t real = nanoseconds(deadline) - offset();
    *result = as_timespec(real > 0 ? real : 1);
    return result;
}

#define UNSHIFTED(deadline) unshifted(deadline, &(timespec){0, 0})

/* Recording a wait */

static int64_t left(void) {
    int64_t time = waiting.deadline - now(CLOCK_MONOTONIC);
    return time > 0 ? time : 0;
}

static void on_wake_signal(int number) {
    (void)number;
    waiting.was_woken = 1;
    /* A condition variable does not return on a signal, but glibc reads its deadline again.
     * The thread may then wait for the mutex, where it must not be signalled over and over. */
    if (waiting.slot && waiting.condition_limit && !left()) {
        *waiting.condition_limit = (timespec){0, 1};
        STORE(waiting.slot->deadline, 0);
    }
}

/* A program that has a use of its own for the signal keeps it, and its waits go unrecorded. */
static int has_handler(void) {
    struct sigaction old, ours = {.sa_handler = on_wake_signal, .sa_flags = SA_RESTART};
    if (sigaction(WAKE_SIGNAL, NULL, &old)) return 0;
    return old.sa_handler == on_wake_signal ||
           (old.sa_handler == SIG_DFL && !sigaction(WAKE_SIGNAL, &ours, NULL));
}

static void mask_wake_signal(int how) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, WAKE_SIGNAL);
    pthread_sigmask(how, &set, NULL);
}

/* Returns whether the wait is recorded. One inside a signal handler, inside another, is not. */
static int begin(int64_t duration, timespec *condition_limit) {
    if (!shared || waiting.slot || duration <= SHORTEST_RECORDED || !has_handler()) return 0;
    int64_t thread = REAL(syscall)(SYS_gettid);
    for (int tried = 0; tried < SLOTS; tried++) {
        struct slot *slot = &shared->slots[(thread + tried) % SLOTS];
        if (__sync_bool_compare_and_swap(&slot->thread, 0, thread)) {
            mask_wake_signal(SIG_UNBLOCK);
            waiting.was_woken = 0;
            waiting.deadline = now(CLOCK_MONOTONIC) + duration;
            waiting.condition_limit = condition_limit;
            STORE(waiting.slot, slot);
            STORE(slot->deadline, waiting.deadline);
            return 1;
        }
    }
    return 0;
}

static int begin_for(const timespec *duration) {
    return is_valid(duration) && begin(nanoseconds(duration), NULL);
}

static int begin_until(clockid_t clock, const timespec *deadline, timespec *condition_limit) {
    return is_valid(deadline) && is_shifted(clock) &&
           begin(nanoseconds(deadline) - now(clock), condition_limit);
}

/* The signal stays blocked between waits, so that a late one interrupts no other call. */
static void end(void) {
    int saved = errno;
    mask_wake_signal(SIG_BLOCK);
    STORE(waiting.slot->deadline, 0);
    STORE(waiting.slot->thread, 0);
    waiting.slot = NULL;
    errno = saved;
}

/* Makes the call, and makes it again if it was the observer that interrupted it. */
#define WAIT(call) \
    ({ \
        long result; \
        while ((result = (call)) == -1 && errno == EINTR && waiting.was_woken) \
            waiting.was_woken = 0; \
        end(); \
        result; \
    })

static const timespec *time_left(void) {
    waiting.limit = as_timespec(left());
    return &waiting.limit;
}

static int milliseconds_left(void) { return (left() + MILLISECOND - 1) / MILLISECOND; }

static const sigset_t *without_wake_signal(const sigset_t *mask, sigset_t *result) {
    if (!mask) return NULL;
    *result = *mask;
    sigdelset(result, WAKE_SIGNAL);
    return result;
}

#define WAKEABLE(mask) without_wake_signal(mask, &(sigset_t){{0}})

/* Sleeps */

int nanosleep(const timespec *duration, timespec *rest) {
    if (!begin_for(duration)) return REAL(nanosleep)(duration, rest);
    int outcome = WAIT(REAL(nanosleep)(time_left(), NULL));
    if (outcome && rest) *rest = *time_left();
    return outcome;
}

static int as_errno(int error) { return error ? (errno = error, -1) : 0; }

int clock_nanosleep(clockid_t clock, int flags, const timespec *time, timespec *rest) {
    __typeof__(&clock_nanosleep) real = REAL(clock_nanosleep);
    if (!is_shifted(clock)) return real(clock, flags, time, rest);
    int is_absolute = flags & TIMER_ABSTIME, saved = errno;
    if (!(is_absolute ? begin_until(clock, time, NULL) : begin_for(time)))
        return real(clock, flags, is_absolute ? UNSHIFTED(time) : time, rest);
    int failed = WAIT(as_errno(real(clock, flags, is_absolute ? UNSHIFTED(time) : time_left(), 0)));
    int error = failed ? errno : 0;
    if (error == EINTR && rest && !is_absolute) *rest = *time_left();
    errno = saved;
    return error;
}

int usleep(useconds_t microseconds) {
    timespec duration = as_timespec(microseconds * 1000LL);
    return nanosleep(&duration, NULL);
}

unsigned sleep(unsigned seconds) {
    timespec rest = {seconds, 0};
    return nanosleep(&rest, &rest) ? rest.tv_sec : 0;
}

/* Waits for descriptors */

int poll(struct pollfd *files, nfds_t count, int timeout) {
    if (!begin(timeout * MILLISECOND, NULL)) return REAL(poll)(files, count, timeout);
    return WAIT(REAL(poll)(files, count, milliseconds_left()));
}

int ppoll(struct pollfd *files, nfds_t count, const timespec *timeout, const sigset_t *mask) {
    if (!begin_for(timeout)) return REAL(ppoll)(files, count, timeout, mask);
    return WAIT(REAL(ppoll)(files, count, time_left(), WAKEABLE(mask)));
}

/* A fortified build calls this in place of poll. */
int __poll_chk(struct pollfd *files, nfds_t count, int timeout, size_t size) {
    if (size / sizeof *files < count) return REAL(__poll_chk)(files, count, timeout, size);
    return poll(files, count, timeout);
}

int select(int count, fd_set *reads, fd_set *writes, fd_set *errors, struct timeval *timeout) {
    int is_usual = timeout && timeout->tv_usec >= 0 && timeout->tv_usec < 1000000;
    if (!is_usual || !begin_for(&(timespec){timeout->tv_sec, timeout->tv_usec * 1000}))
        return REAL(select)(count, reads, writes, errors, timeout);
    int outcome = WAIT(REAL(pselect)(count, reads, writes, errors, time_left(), NULL));
    int64_t rest = left();
    *timeout = (struct timeval){rest / SECOND, rest % SECOND / 1000};
    return outcome;
}

int pselect(int count, fd_set *reads, fd_set *writes, fd_set *errors, const timespec *timeout,
            const sigset_t *mask) {
    if (!begin_for(timeout)) return REAL(pselect)(count, reads, writes, errors, timeout, mask);
    return WAIT(REAL(pselect)(count, reads, writes, errors, time_left(), WAKEABLE(mask)));
}

int epoll_wait(int file, struct epoll_event *events, int room, int timeout) {
    if (!begin(timeout * MILLISECOND, NULL)) return REAL(epoll_wait)(file, events, room, timeout);
    return WAIT(REAL(epoll_wait)(file, events, room, milliseconds_left()));
}

int epoll_pwait(int file, struct epoll_event *events, int room, int timeout, const sigset_t *mask) {
    if (!begin(timeout * MILLISECOND, NULL))
        return REAL(epoll_pwait)(file, events, room, timeout, mask);
    return WAIT(REAL(epoll_pwait)(file, events, room, milliseconds_left(), WAKEABLE(mask)));
}

/* Semaphores, condition variables and futexes */

int sem_clockwait(sem_t *, clockid_t, const timespec *);
int pthread_cond_clockwait(pthread_cond_t *, pthread_mutex_t *, clockid_t, const timespec *);

#define WAIT_UNTIL(clock, deadline, call) (begin_until(clock, deadline, NULL) ? WAIT(call) : (call))

int sem_timedwait(sem_t *semaphore, const timespec *deadline) {
    return WAIT_UNTIL(CLOCK_REALTIME, deadline,
                      REAL(sem_timedwait)(semaphore, UNSHIFTED(deadline)));
}

int sem_clockwait(sem_t *semaphore, clockid_t clock, const timespec *deadline) {
    return WAIT_UNTIL(clock, deadline, REAL(sem_clockwait)(semaphore, clock, UNSHIFTED(deadline)));
}

/* Returns the deadline to pass on. The signal handler changes it during a recorded wait. */
static const timespec *begin_condition(clockid_t clock, const timespec *deadline, timespec *own,
                                       int *is_recorded) {
    const timespec *limit = unshifted(deadline, own);
    *is_recorded = limit == own && begin_until(clock, deadline, own);
    return limit;
}

int pthread_cond_timedwait(pthread_cond_t *condition, pthread_mutex_t *mutex,
                           const timespec *deadline) {
    /* The variable's clock is private, but the two that it can have are decades apart. */
    int is_date = is_valid(deadline) && nanoseconds(deadline) > now(CLOCK_REALTIME) / 2;
    int is_recorded;
    timespec own;
    const timespec *limit =
        begin_condition(is_date ? CLOCK_REALTIME : CLOCK_MONOTONIC, deadline, &own, &is_recorded);
    int error = REAL_VERSION(pthread_cond_timedwait, "GLIBC_2.3.2")(condition, mutex, limit);
    if (is_recorded) end();
    return error;
}

int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *mutex, clockid_t clock,
                           const timespec *deadline) {
    int is_recorded;
    timespec own;
    const timespec *limit = begin_condition(clock, deadline, &own, &is_recorded);
    int error = REAL(pthread_cond_clockwait)(condition, mutex, clock, limit);
    if (is_recorded) end();
    return error;
}

/* Rust, Abseil and the futures of C++ wait on a futex through this function. */
long syscall(long number, ...) {
    long a[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++) a[i] = va_arg(arguments, long);
    va_end(arguments);
    __typeof__(&syscall) real = REAL(syscall);
    if (number == SYS_clock_gettime) return clock_gettime(a[0], (timespec *)a[1]);
    int operation = number == SYS_futex ? (int)a[1] & FUTEX_CMD_MASK : -1;
    const timespec *time = (const timespec *)a[3];
    if (operation == FUTEX_WAIT && begin_for(time))
        return WAIT(real(number, a[0], a[1], a[2], time_left(), a[4], a[5]));
    if (operation == FUTEX_WAIT_BITSET)
        return WAIT_UNTIL(a[1] & FUTEX_CLOCK_REALTIME ? CLOCK_REALTIME : CLOCK_MONOTONIC, time,
                          real(number, a[0], a[1], a[2], UNSHIFTED(time), a[4], a[5]));
    return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

/* Rarer waits with an absolute deadline. They go unrecorded, so no jump happens during one. */

#define UNRECORDED(type, name, parameters, ...) \
    type unshifted_##name parameters __asm__(#name); \
    type unshifted_##name parameters { \
        static void *cache; \
        __typeof__(&unshifted_##name) real = look_up(&cache, #name, NULL); \
        return real(__VA_ARGS__, UNSHIFTED(t)); \
    }

UNRECORDED(int, pthread_mutex_timedlock, (void *a, const timespec *t), a)
UNRECORDED(int, pthread_mutex_clocklock, (void *a, clockid_t b, const timespec *t), a, b)
UNRECORDED(int, pthread_rwlock_timedrdlock, (void *a, const timespec *t), a)
UNRECORDED(int, pthread_rwlock_timedwrlock, (void *a, const timespec *t), a)
UNRECORDED(int, pthread_rwlock_clockrdlock, (void *a, clockid_t b, const timespec *t), a, b)
UNRECORDED(int, pthread_rwlock_clockwrlock, (void *a, clockid_t b, const timespec *t), a, b)
UNRECORDED(int, pthread_timedjoin_np, (pthread_t a, void *b, const timespec *t), a, b)
UNRECORDED(int, pthread_clockjoin_np, (pthread_t a, void *b, int c, const timespec *t), a, b, c)
UNRECORDED(int, mtx_timedlock, (void *a, const timespec *t), a)
UNRECORDED(int, cnd_timedwait, (void *a, void *b, const timespec *t), a, b)
UNRECORDED(int, mq_timedsend, (int a, void *b, size_t c, int d, const timespec *t), a, b, c, d)
UNRECORDED(long, mq_timedreceive, (int a, void *b, size_t c, void *d, const timespec *t), a, b, c, d)

/* Timers that run in the kernel. A jump would make them late, so the first one ends all jumps. */

static void note_kernel_timer(int is_armed) {
    if (shared && is_armed) STORE(shared->has_kernel_timer, 1);
}

unsigned alarm(unsigned seconds) {
    note_kernel_timer(seconds);
    return REAL(alarm)(seconds);
}

int setitimer(__itimer_which_t which, const struct itimerval *value, struct itimerval *old) {
    note_kernel_timer(which == ITIMER_REAL && value && timerisset(&value->it_value));
    return REAL(setitimer)(which, value, old);
}

int setsockopt(int file, int level, int name, const void *value, socklen_t size) {
    note_kernel_timer(level == SOL_SOCKET && (name == SO_RCVTIMEO || name == SO_SNDTIMEO));
    return REAL(setsockopt)(file, level, name, value, size);
}

static const struct itimerspec *timer_setting(int flags, const struct itimerspec *value,
                                              struct itimerspec *result) {
    if (!value) return NULL;
    note_kernel_timer(value->it_value.tv_sec || value->it_value.tv_nsec);
    *result = *value;
    if (flags & TIMER_ABSTIME) unshifted(&value->it_value, &result->it_value);
    return result;
}

int timer_settime(timer_t timer, int flags, const struct itimerspec *value,
                  struct itimerspec *old) {
    struct itimerspec own;
    return REAL_VERSION(timer_settime, "GLIBC_2.3.3")(timer, flags,
                                                      timer_setting(flags, value, &own), old);
}

int timerfd_settime(int file, int flags, const struct itimerspec *value, struct itimerspec *old) {
    struct itimerspec own;
    return REAL(timerfd_settime)(file, flags, timer_setting(flags, value, &own), old);
}
