/* files.h's part for Linux, macOS and other POSIX systems. */
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static inline const void *map_file(const char *path, size_t *size) {
    struct stat status;
    int descriptor = open(path, O_RDONLY);
    if (descriptor < 0 || fstat(descriptor, &status) || !S_ISREG(status.st_mode))
        stop(path, "cannot be read");
    *size = (size_t)status.st_size;
    void *data = *size ? mmap(NULL, *size, PROT_READ, MAP_PRIVATE, descriptor, 0) : NULL;
    if (data == MAP_FAILED) stop(path, strerror(errno));
    close(descriptor);
    return data;
}

/* A rename would replace a pipe, a device or a link to nothing, and would miss standard output. */
static int is_written_in_place(const char *path) {
    struct stat old, printed;
    if (stat(path, &old)) return lstat(path, &old) == 0;
    if (!S_ISREG(old.st_mode)) return 1;
    return !fstat(1, &printed) && printed.st_dev == old.st_dev && printed.st_ino == old.st_ino;
}

/* Writes and closes. This and `stage` give 0, or errno. */
static int fill(int descriptor, const output_file *output, int sync) {
    int failure = descriptor < 0 ? errno : 0;
    for (size_t done = 0; !failure && done < output->bytes;) {
        ssize_t taken = write(descriptor, (const char *)output->data + done, output->bytes - done);
        if (taken < 0) failure = errno;
        else done += (size_t)taken;
    }
    if (!failure && sync && fsync(descriptor)) failure = errno;
    if (descriptor >= 0 && close(descriptor) && !failure) failure = errno;
    return failure;
}

static int stage(output_file *output, size_t number) {
    struct stat old;
    int replaces = stat(output->path, &old) == 0;
    if (replaces && access(output->path, W_OK)) return errno;
    output->target = replaces ? realpath(output->path, NULL) : strdup(output->path);
    if (!output->target) return errno;
    const char *slash = strrchr(output->target, '/');
    int folder = slash ? (int)(slash + 1 - output->target) : 0;
    size_t room = (size_t)folder + 64;
    if (!(output->temporary = (char *)malloc(room))) return errno;
    snprintf(output->temporary, room, "%.*s.tessera-%ld-%zu.tmp", folder, output->target,
             (long)getpid(), number);
    int descriptor = open(output->temporary, O_WRONLY | O_CREAT | O_EXCL, replaces ? 0600 : 0666);
    if (descriptor >= 0 && replaces) {
        int owned = fchown(descriptor, old.st_uid, old.st_gid) == 0;
        int grouped = owned || fchown(descriptor, (uid_t)-1, old.st_gid) == 0;
        fchmod(descriptor, old.st_mode & (grouped ? 0777 : 0707));
    }
    return fill(descriptor, output, 1);
}

/* Signals wait until no temporary is left. */
static inline void write_files(output_file *outputs, size_t count) {
    sigset_t all, before;
    const char *failed = NULL;
    int failure = 0;
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < count; i++) {
        if (!is_written_in_place(outputs[i].path)) continue;
        int descriptor = open(outputs[i].path, O_WRONLY | O_CREAT | O_APPEND, 0666);
        if ((failure = fill(descriptor, &outputs[i], 0))) stop(outputs[i].path, strerror(failure));
        outputs[i].path = NULL;
    }
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    for (size_t i = 0; i < count && !failure; i++)
        if (outputs[i].path && (failure = stage(&outputs[i], i))) failed = outputs[i].path;
    for (output_file *it = outputs; it < outputs + count; it++) {
        if (it->temporary && !failure && rename(it->temporary, it->target)) {
            failure = errno;
            failed = it->path;
        }
        if (it->temporary && failure) unlink(it->temporary);
        free(it->temporary);
        free(it->target);
    }
    sigprocmask(SIG_SETMASK, &before, NULL);
    if (failure) stop(failed, strerror(failure));
}
