/* What the parts of the mock call in one another. */
#ifndef MOCK_GPU_MOCK_H
#define MOCK_GPU_MOCK_H

#define _GNU_SOURCE
#include <linux/kfd_ioctl.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "../twin.h"

/* Marks a function that stands in for one of libc's or libdrm's. All else is hidden. */
#define INTERPOSED __attribute__((visibility("default")))

#define MAX_DEVICES 8
#define PAGE_BYTES 4096
#define VRAM_BYTES (16ull << 30)
#define SIMD_COUNT 32
#define FIRST_GPU_ID 1000
#define FIRST_RENDER_MINOR 128

/* devices.c */
struct device {
    uint32_t target_version; /* 90010 for gfx90a */
    uint32_t wavefront_size;
    bool sramecc;
};
struct machine {
    struct device devices[MAX_DEVICES];
    uint32_t device_count;
    bool xnack; /* the driver keeps one mode for the whole process */
};
const struct machine *mock_machine(void);
uint32_t device_with_gpu_id(uint32_t gpu_id);

/* tree.c */
const char *tree_root(void);
void tree_remove(void);
bool is_device_file(int fd);

/* kfd.c */
int kfd_ioctl(unsigned long request, void *args);
uint64_t clock_ns(void);

/* memory.c */
int memory_allocate(struct kfd_ioctl_alloc_memory_of_gpu_args *args);
int memory_free(uint64_t handle);
uint64_t vram_available(uint32_t device);
uint64_t vram_allocation_start(uint64_t address);
void *host_range(const void *device_address, size_t bytes);

/* events.c */
void event_create(struct kfd_ioctl_create_event_args *args);
void events_wake(void);
void events_wait(struct kfd_ioctl_wait_events_args *args);

/* queue.c */
int queue_create(struct kfd_ioctl_create_queue_args *args);
int queue_destroy(uint32_t id);

/* dispatch.c */
struct dispatch_packet {
    uint16_t header;
    uint16_t dimensions;
    uint16_t workgroup_size[3];
    uint16_t reserved0;
    uint32_t grid_size[3]; /* in threads */
    uint32_t scratch_bytes;
    uint32_t lds_bytes;
    uint64_t kernel_object;
    const void *kernarg;
};
void dispatch(uint32_t device, const struct dispatch_packet *packet);

/* symbols.c */
const char *loaded_image(uint64_t kernel_object, uint64_t allocation_start);
uint32_t image_variables(const char *image, struct mock_gpu_variable **variables);

/* blit.c */
void run_hsa_blit(const struct dispatch_packet *packet);
bool run_hip_blit(const char *name, const struct dispatch_packet *packet);

/* report.c */
void log_launch(const struct mock_gpu_launch *launch);
_Noreturn void fatal(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
