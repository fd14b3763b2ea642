/* files.h's part for Windows. */
#include <windows.h>

static inline const void *map_file(const char *path, size_t *size) {
    LARGE_INTEGER bytes;
    HANDLE file = CreateFileA(path, GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
    if (file == INVALID_HANDLE_VALUE || !GetFileSizeEx(file, &bytes)) stop(path, "cannot be read");
    *size = (size_t)bytes.QuadPart;
    HANDLE mapping = *size ? CreateFileMappingA(file, NULL, PAGE_READONLY, 0, 0, NULL) : NULL;
    void *data = mapping ? MapViewOfFile(mapping, FILE_MAP_READ, 0, 0, 0) : NULL;
    if (*size && !data) stop(path, "cannot be mapped");
    if (mapping) CloseHandle(mapping);
    CloseHandle(file);
    return data;
}

static int stage(output_file *output, size_t number) {
    size_t room = strlen(output->path) + 64;
    if (!(output->temporary = (char *)malloc(room))) return 0;
    snprintf(output->temporary, room, "%s.tessera-%lu-%u.tmp", output->path, GetCurrentProcessId(),
             (unsigned)number);
    FILE *file = fopen(output->temporary, "wb");
    int is_whole = file && fwrite(output->data, 1, output->bytes, file) == output->bytes;
    return file && !fclose(file) && is_whole;
}

static inline void write_files(output_file *outputs, size_t count) {
    const DWORD flags = MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH;
    const char *failed = NULL;
    for (size_t i = 0; i < count && !failed; i++)
        if (!stage(&outputs[i], i)) failed = outputs[i].path;
    for (output_file *it = outputs; it < outputs + count; it++) {
        if (!failed && !MoveFileExA(it->temporary, it->path, flags)) failed = it->path;
        if (it->temporary && failed) remove(it->temporary);
        free(it->temporary);
    }
    if (failed) stop(failed, "cannot be written");
}
