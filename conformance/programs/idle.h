// What a process does while its main thread sleeps.
#pragma once

#include <dirent.h>

#include "harness.h"

enum { IDLE_MOST_THREADS = 1024, IDLE_WATCHES = 20, IDLE_WATCH_MICROSECONDS = 500000 };

struct thread_account {
    int id;
    long sleeps;
    double seconds;
};

struct thread_accounts {
    struct thread_account of[IDLE_MOST_THREADS];
    int count;
};

struct idleness {
    // The part of one core that the threads use together.
    double share;
    // How often they go to sleep, and so how often they wake. Only their timers decide that.
    double sleeps_per_second;
    // The processor time between two sleeps, in the mean, of the thread for which it is longest.
    double seconds_awake;
};

// False if the thread has ended.
static inline int read_thread_account(int id, struct thread_account *account) {
    char text[256];
    snprintf(text, sizeof text, "/proc/self/task/%d/status", id);
    FILE *file = fopen(text, "r");
    if (!file) return 0;
    int found = 0;
    while (!found && fgets(text, sizeof text, file)) found = sscanf(text, "voluntary_ctxt_switches: %ld", &account->sleeps) == 1;
    fclose(file);
    // The clock that pthread_getcpuclockid would give.
    struct timespec used;
    if (!found || clock_gettime((clockid_t)(~(unsigned)id << 3 | 6), &used) != 0) return 0;
    account->id = id;
    account->seconds = used.tv_sec + used.tv_nsec / 1e9;
    return 1;
}

static inline void read_other_threads(struct thread_accounts *accounts) {
    DIR *folder = opendir("/proc/self/task");
    CHECK(folder);
    accounts->count = 0;
    for (struct dirent *entry; (entry = readdir(folder));) {
        const int id = atoi(entry->d_name);
        CHECK(accounts->count < IDLE_MOST_THREADS);
        if (id == getpid())
            CHECK(read_thread_account(id, &accounts->of[accounts->count]));
        else if (id != 0)
            accounts->count += read_thread_account(id, &accounts->of[accounts->count]);
    }
    closedir(folder);
}

static inline struct idleness watch_other_threads(void) {
    static struct thread_accounts before, after;
    const long start = harness_milliseconds();
    read_other_threads(&before);
    usleep(IDLE_WATCH_MICROSECONDS);
    read_other_threads(&after);
    const double elapsed = (harness_milliseconds() - start) / 1e3;
    struct idleness seen = {0, 0, 0};
    for (int i = 0; i < after.count; i++) {
        struct thread_account since = after.of[i];
        for (int j = 0; j < before.count; j++)
            if (before.of[j].id == since.id) since.sleeps -= before.of[j].sleeps, since.seconds -= before.of[j].seconds;
        seen.share += since.seconds / elapsed;
        seen.sleeps_per_second += since.sleeps / elapsed;
        const double awake = since.seconds / (since.sleeps ? since.sleeps : 1);
        if (awake > seen.seconds_awake) seen.seconds_awake = awake;
    }
    return seen;
}

// With nothing to wait for, a process uses under 1% of a core.
static const struct idleness ASLEEP = {0.01, 100, 0.005};
// For a process that has a reason to poll. What each look costs depends on the machine, so the sum is
// free; but no thread may keep running, or wake at once.
static const struct idleness POLLING = {1, 5000, 0.005};

static inline int is_within(struct idleness seen, struct idleness most) {
    printf("%.2f%% of a core, %.0f sleeps a second, up to %.2f ms awake\n", seen.share * 100, seen.sleeps_per_second,
           seen.seconds_awake * 1e3);
    return seen.share < most.share && seen.sleeps_per_second < most.sleeps_per_second && seen.seconds_awake < most.seconds_awake;
}

// That may take a while: work is left over on a busy machine, and under `wavehost emulate` the device
// polls briskly for half a second after any ioctl.
static inline void check_comes_to_rest(struct idleness most) {
    for (int watches = 0; !is_within(watch_other_threads(), most);)
        if (++watches == IDLE_WATCHES) FAIL("the process does not come to rest");
}
