// Preloaded, this makes Linux look names up without regard to case under $IGNORE_CASE_IN, as APFS does by default.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef long (*Call)(const char *, long, long);

// Add a name to a folder's path, spelled as the folder lists it.
static void append(char *path, const char *name) {
  char status[512], *end = path + strlen(path);
  strcat(strcat(path, "/"), name);
  if (syscall(SYS_newfstatat, AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW) == 0) return;
  end[1] = 0;
  DIR *folder = (DIR *)((Call)dlsym(RTLD_NEXT, "opendir"))(path, 0, 0);
  struct dirent *entry = NULL;
  while (folder && (entry = readdir(folder)) && strcasecmp(entry->d_name, name)) continue;
  strcat(path, entry ? entry->d_name : name);
  if (folder) closedir(folder);
}

static const char *as_listed(const char *path, char *found) {
  const char *root = getenv("IGNORE_CASE_IN");
  char whole[PATH_MAX] = "", *rest;
  if (!root || !path || !*path || strlen(path) > PATH_MAX / 3) return path;
  if (*path != '/' && !getcwd(whole, PATH_MAX / 2)) return path;
  strcat(*whole ? strcat(whole, "/") : whole, path);
  if (strncmp(whole, root, strlen(root))) return path;
  int error = errno;
  *found = 0;
  for (char *name = strtok_r(whole, "/", &rest); name; name = strtok_r(NULL, "/", &rest)) append(found, name);
  errno = error;
  return found;
}

#define FOLD(name)                                                         \
  long folded_##name(const char *, long, long) __asm__(#name);             \
  long folded_##name(const char *path, long second, long third) {          \
    char found[PATH_MAX];                                                  \
    return ((Call)dlsym(RTLD_NEXT, #name))(as_listed(path, found), second, third); \
  }
FOLD(open) FOLD(open64) FOLD(fopen) FOLD(fopen64) FOLD(opendir) FOLD(access) FOLD(chmod)
FOLD(stat) FOLD(stat64) FOLD(lstat) FOLD(lstat64) FOLD(unlink) FOLD(mkdir) FOLD(rmdir)

long folded_rename(const char *, const char *) __asm__("rename");
long folded_rename(const char *from, const char *to) {
  char source[PATH_MAX], target[PATH_MAX];
  if (strcasecmp(from, to)) to = as_listed(to, target);
  return ((Call)dlsym(RTLD_NEXT, "rename"))(as_listed(from, source), (long)to, 0);
}
