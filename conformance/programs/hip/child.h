// Running part of a case in a forked process.
#ifndef WAVEHOST_CHILD_H
#define WAVEHOST_CHILD_H

#include "../hip_harness.h"

template <class Body> static pid_t in_child(Body body) {
    fflush(nullptr);
    pid_t child = fork();
    CHECK(child >= 0);
    if (child == 0) {
        body();
        exit(0);
    }
    return child;
}

static void check_exits_cleanly(pid_t child) {
    int status = -1;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}

#endif
