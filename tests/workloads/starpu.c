/* A StarPU program that counts its own tasks, steals and copies. Usage: starpu MODE */

#include <starpu.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "workload.h"

enum { MAX_WORKERS = 8, BY_TASK = 0, BY_MODEL, BY_CODELET, NAMELESS, SEED, KINDS };

static const char *const kind_names[KINDS] = {
    "by_task", "by_model", "by_codelet", "nameless_codelet", "seed",
};
static long ran[KINDS][MAX_WORKERS], moved[MAX_WORKERS][MAX_WORKERS];
static long spun_ns[KINDS];

struct note {
    int kind, creator;
    long spin_ns;
};

static void body(void *buffers[], void *argument)
{
    const struct note *note = argument;
    int worker = starpu_worker_get_id();
    (void)buffers;
    if (starpu_combined_worker_get_rank() != 0)
        return;
    ran[note->kind][worker]++;
    /* ws and lws queue a task on the worker that submits it, so running elsewhere is a steal. */
    if (note->creator >= 0 && note->creator != worker)
        moved[worker][note->creator]++;
    __atomic_add_fetch(&spun_ns[note->kind], spin(note->spin_ns), __ATOMIC_RELAXED);
}

static struct starpu_perfmodel model = {.type = STARPU_HISTORY_BASED, .symbol = "by_model"};
static struct starpu_codelet named = {.cpu_funcs = {body}, .name = "by_codelet"};
static struct starpu_codelet modelled = {.cpu_funcs = {body}, .name = "hidden", .model = &model};
struct starpu_codelet nameless_codelet = {.cpu_funcs = {body}};

static struct starpu_task *new_task(struct starpu_codelet *codelet, int kind, long spin_ns)
{
    struct starpu_task *task = starpu_task_create();
    struct note *note = malloc(sizeof *note);
    *note = (struct note){kind, starpu_worker_get_id(), spin_ns};
    task->cl = codelet;
    task->cl_arg = note;
    task->cl_arg_free = 1;
    task->name = kind == BY_TASK ? "by_task" : NULL;
    return task;
}

static void submit(struct starpu_task *task)
{
    if (starpu_task_submit(task) != 0)
        abort();
}

static void submit_to(struct starpu_task *task, int worker)
{
    task->execute_on_a_specific_worker = 1;
    task->workerid = worker;
    submit(task);
}

static void sow(void *buffers[], void *argument)
{
    struct starpu_codelet *codelets[] = {&named, &modelled, &named, &nameless_codelet};
    body(buffers, argument);
    for (int i = 0; i < 400; i++)
        submit(new_task(codelets[i % 4], i % 4, 100000));
}

/* Each worker in turn makes tasks, with every style of name, for the others to take. */
static void fan(void)
{
    static struct starpu_codelet seed = {.cpu_funcs = {sow}, .name = "seed"};
    for (unsigned worker = 0; worker < starpu_worker_get_count(); worker++) {
        submit_to(new_task(&seed, SEED, 0), worker);
        starpu_task_wait_for_all();
    }
}

static void spin_known_times(void)
{
    for (int i = 0; i < 60; i++)
        submit(i % 2 ? new_task(&named, BY_TASK, 1000000) : new_task(&named, BY_CODELET, 4000000));
}

/* Each runs on all the workers at once, and is still one task. */
static void parallel(void)
{
    static struct starpu_codelet wide = {
        .cpu_funcs = {body}, .name = "by_codelet", .type = STARPU_SPMD, .max_parallelism = 64,
    };
    for (int i = 0; i < 20; i++)
        submit(new_task(&wide, BY_CODELET, 100000));
}

/* Vectors of different sizes visit the workers, and so their memory nodes. */
static void bounce(void)
{
    static struct starpu_codelet touch = {
        .cpu_funcs = {body}, .opencl_funcs = {body}, .name = "by_codelet",
        .nbuffers = 1, .modes = {STARPU_RW},
    };
    for (int vector = 1; vector <= 5; vector++) {
        starpu_data_handle_t handle;
        char *bytes = calloc(vector, 10007);
        starpu_vector_data_register(&handle, STARPU_MAIN_RAM, (uintptr_t)bytes, vector * 10007, 1);
        for (int visit = 0; visit < 12; visit++) {
            struct starpu_task *task = new_task(&touch, BY_CODELET, 0);
            task->handles[0] = handle;
            submit_to(task, (visit * vector + visit / 3) % starpu_worker_get_count());
        }
        starpu_data_unregister(handle);
        free(bytes);
    }
}

static struct starpu_codelet updating = {
    .cpu_funcs = {body}, .name = "by_codelet", .nbuffers = 1, .modes = {STARPU_RW},
};

/* 200 tasks of 1 ms. With `data` each waits for the last, and `placing` pins them to workers. */
static void plant(starpu_data_handle_t data, int (*placing)(int))
{
    for (int i = 0; i < 200; i++) {
        struct starpu_task *task = new_task(data ? &updating : &named, BY_CODELET, 1000000);
        task->handles[0] = data;
        if (placing)
            submit_to(task, placing(i));
        else
            submit(task);
    }
    starpu_task_wait_for_all();
}

static int mostly_first(int task)
{
    return task % 20 == 0;
}

static int in_turn(int task)
{
    return task % 2;
}

static starpu_data_handle_t new_vector(void)
{
    enum { BYTES = 1 << 16 };
    starpu_data_handle_t data;
    starpu_vector_data_register(&data, STARPU_MAIN_RAM, (uintptr_t)calloc(BYTES, 1), BYTES, 1);
    return data;
}

static void plant_on_data(int (*placing)(int))
{
    starpu_data_handle_t data = new_vector();
    plant(data, placing);
    starpu_data_unregister(data);
}

static void submit_chain(starpu_data_handle_t data, int length)
{
    for (int i = 0; i < length; i++) {
        struct starpu_task *task = new_task(&updating, BY_CODELET, 100000);
        task->handles[0] = data;
        submit(task);
    }
}

static void release(void *data)
{
    starpu_data_release(data);
}

/* One chain of 30 tasks, whose data the application also takes, both when busy and when free. */
static void acquire(void)
{
    starpu_data_handle_t data = new_vector();
    for (int round = 0; round < 10; round++) {
        submit_chain(data, 3);
        if (round % 4 < 2)
            starpu_task_wait_for_all();
        if (round % 2)
            starpu_data_acquire_cb(data, STARPU_RW, release, data);
        else if (starpu_data_acquire(data, STARPU_RW) == 0)
            release(data);
    }
    starpu_task_wait_for_all();
    starpu_data_unregister(data);
}

/* The first task is not over until the second is. */
static void end_together(void)
{
    struct starpu_task *first = new_task(&named, BY_CODELET, 100000);
    struct starpu_task *second = new_task(&named, BY_CODELET, 100000);
    starpu_task_declare_end_deps(first, 1, second);
    submit(first);
    submit(second);
}

static void do_nothing(void *buffers[], void *argument)
{
    (void)buffers, (void)argument;
}

static void reduce(void)
{
    static struct starpu_codelet clear = {.cpu_funcs = {do_nothing}, .nbuffers = 1, .modes = {STARPU_W}};
    static struct starpu_codelet sum = {
        .cpu_funcs = {do_nothing}, .nbuffers = 2, .modes = {STARPU_RW, STARPU_R},
    };
    static struct starpu_codelet add = {.cpu_funcs = {body}, .nbuffers = 1, .modes = {STARPU_REDUX}};
    starpu_data_handle_t data = new_vector();
    starpu_data_set_reduction_methods(data, &sum, &clear);
    for (int i = 0; i < 4; i++) {
        struct starpu_task *task = new_task(&add, BY_TASK, 100000);
        task->handles[0] = data;
        submit(task);
    }
    submit_chain(data, 1);
    starpu_data_unregister(data);
}

enum { QUEUED = 40 };

/* A task becomes ready during its submission, and starts once its worker is free. */
static struct stay {
    long submitting_ns, submitted_ns, worker_free_ns, running_ns;
} stays[QUEUED];

static void leave_queue(void *buffers[], void *argument)
{
    static __thread long free_ns;
    struct stay *stay = argument;
    (void)buffers;
    stay->running_ns = now_ns();
    stay->worker_free_ns = free_ns;
    usleep(3000);
    free_ns = now_ns();
}

static long least_wait_ns, most_wait_ns;

static void queue(void)
{
    static struct starpu_codelet queued = {.cpu_funcs = {leave_queue}, .name = "queued"};
    for (struct stay *stay = stays; stay < stays + QUEUED; stay++) {
        struct starpu_task *task = starpu_task_create();
        task->cl = &queued;
        task->cl_arg = stay;
        stay->submitting_ns = now_ns();
        submit(task);
        stay->submitted_ns = now_ns();
    }
    starpu_task_wait_for_all();
    for (struct stay *stay = stays; stay < stays + QUEUED; stay++) {
        least_wait_ns += STARPU_MAX(0, stay->worker_free_ns - stay->submitted_ns);
        most_wait_ns += stay->running_ns - stay->submitting_ns;
    }
}

static long device_ns;

static void occupy_device(void *argument)
{
    long start = now_ns();
    (void)argument;
    usleep(10000);
    device_ns += now_ns() - start;
}

static void enqueue(void *buffers[], void *argument)
{
    cl_command_queue commands;
    body(buffers, argument);
    starpu_opencl_get_current_queue(&commands);
    if (clEnqueueNativeKernel(commands, occupy_device, NULL, 0, 0, NULL, NULL, 0, NULL, NULL))
        abort();
}

/* While its device is busy, the worker finds no task in a chain, and otherwise fetches for one. */
static void offload(int is_chain)
{
    static struct starpu_codelet asynchronous = {
        .opencl_funcs = {enqueue}, .opencl_flags = {STARPU_OPENCL_ASYNC}, .name = "by_codelet",
        .nbuffers = 1, .modes = {STARPU_RW},
    };
    starpu_data_handle_t data[20];
    for (int i = 0; i < 20; i++) {
        struct starpu_task *task = new_task(&asynchronous, BY_CODELET, 0);
        data[i] = new_vector();
        task->handles[0] = data[is_chain ? 0 : i];
        submit(task);
    }
    starpu_task_wait_for_all();
    for (int i = 0; i < 20; i++)
        starpu_data_unregister(data[i]);
}

static char edges[1 << 14];
static int edge_count, callbacks;

static void note_edge(const struct starpu_task *before, const struct starpu_task *after, int implicit)
{
    sprintf(edges + strlen(edges), "%s{\"before\":%d,\"after\":%d,\"implicit\":%s}",
            comma(&edge_count), before->priority, after->priority, implicit ? "true" : "false");
}

static void count_callback(void *argument)
{
    (void)argument;
    __atomic_add_fetch(&callbacks, 1, __ATOMIC_RELAXED);
}

/* A task whose priority, from 1, serves as its number. It is kept, so that edges can name it. */
static struct starpu_task *numbered_task(struct starpu_codelet *codelet)
{
    static int last;
    struct starpu_task *task = new_task(codelet, BY_CODELET, 50000);
    task->priority = ++last;
    task->destroy = 0;
    task->callback_func = count_callback;
    return task;
}

/* One writer, then three readers, and so on. With `waits`, StarPU itself keeps none of the edges. */
static void share_data(int waits)
{
    static struct starpu_codelet reading = {
        .cpu_funcs = {body}, .name = "by_codelet", .nbuffers = 1, .modes = {STARPU_R},
    };
    struct starpu_task *tasks[16];
    starpu_data_handle_t handle;
    int value = 0;
    starpu_variable_data_register(&handle, STARPU_MAIN_RAM, (uintptr_t)&value, sizeof value);
    for (int i = 0; i < 16; i++) {
        tasks[i] = numbered_task(i % 4 ? &reading : &updating);
        tasks[i]->handles[0] = handle;
        if (i % 4)
            note_edge(tasks[i - i % 4], tasks[i], 1);
        for (int reader = i - 3; i % 4 == 0 && reader > 0 && reader < i; reader++)
            note_edge(tasks[reader], tasks[i], 1);
        submit(tasks[i]);
        if (waits)
            starpu_task_wait_for_all();
    }
    starpu_data_unregister(handle);
}

/* Dependencies of every kind: declared, implied by data, and between tags 101 to 110. */
static void graph(void)
{
    struct starpu_task *tasks[10];
    starpu_fxt_start_profiling();
    for (int i = 0; i < 10; i++) {
        tasks[i] = numbered_task(&named);
        tasks[i]->use_tag = 1;
        tasks[i]->tag_id = 101 + i;
        if (i >= 2) {
            starpu_task_declare_deps_array(tasks[i], 2, &tasks[i - 2]);
            note_edge(tasks[i - 2], tasks[i], 0);
            note_edge(tasks[i - 1], tasks[i], 0);
        }
    }
    starpu_tag_declare_deps(102, 1, (starpu_tag_t)101);
    for (int i = 0; i < 10; i++)
        submit(tasks[i]);
    share_data(0);
    share_data(1);
    starpu_fxt_trace_user_event(42);
    starpu_fxt_stop_profiling();
}

static void print_counts(void)
{
    int items = 0;
    printf("{\"tasks\":[");
    for (int kind = 0; kind < KINDS; kind++)
        for (int worker = 0; worker < MAX_WORKERS; worker++)
            if (ran[kind][worker])
                printf("%s{\"name\":\"%s\",\"worker\":%d,\"count\":%ld}", comma(&items),
                       kind_names[kind], worker, ran[kind][worker]);
    printf("],\"moved\":[");
    items = 0;
    for (int thief = 0; thief < MAX_WORKERS; thief++)
        for (int victim = 0; victim < MAX_WORKERS; victim++)
            if (moved[thief][victim])
                printf("%s{\"thief\":%d,\"victim\":%d,\"count\":%ld}", comma(&items), thief, victim,
                       moved[thief][victim]);
    printf("],\"workers\":[");
    items = 0;
    for (unsigned worker = 0; worker < starpu_worker_get_count(); worker++)
        printf("%s{\"id\":%u,\"kind\":\"%s\",\"device\":%d,\"node\":%u,\"cpu\":%d}", comma(&items),
               worker, starpu_worker_get_type(worker) == STARPU_CPU_WORKER ? "CPU" : "OpenCL",
               starpu_worker_get_devid(worker), starpu_worker_get_memory_node(worker),
               starpu_worker_get_bindid(worker));
    printf("],\"copies\":[");
    items = 0;
    for (int bus = 0; bus < starpu_bus_get_count(); bus++) {
        struct starpu_profiling_bus_info info;
        starpu_bus_get_profiling_info(bus, &info);
        if (info.transfer_count)
            printf("%s{\"src\":%d,\"dst\":%d,\"count\":%d,\"bytes\":%lld}", comma(&items),
                   starpu_bus_get_src(bus), starpu_bus_get_dst(bus), info.transfer_count,
                   info.transferred_bytes);
    }
    printf("],\"device_ns\":%ld,\"wait_ns\":[%ld,%ld", device_ns, least_wait_ns, most_wait_ns);
    printf("],\"callbacks\":%d,\"edges\":[%s", callbacks, edges);
    printf("],\"spun_ns\":{\"by_task\":%ld,\"by_codelet\":%ld}}\n", spun_ns[BY_TASK],
           spun_ns[BY_CODELET]);
}

int main(int argc, char **argv)
{
    if (argc != 2 || starpu_init(NULL) != 0)
        return 2;
    starpu_profiling_status_set(STARPU_PROFILING_ENABLE);
    starpu_pause();
    if (strcmp(argv[1], "submitted") == 0)
        submit_chain(new_vector(), 30);
    await_tracer();
    starpu_resume();

    if (strcmp(argv[1], "fan") == 0)
        fan();
    else if (strcmp(argv[1], "spin") == 0)
        spin_known_times();
    else if (strcmp(argv[1], "parallel") == 0)
        parallel();
    else if (strcmp(argv[1], "bounce") == 0)
        bounce();
    else if (strcmp(argv[1], "graph") == 0)
        graph();
    else if (strcmp(argv[1], "acquire") == 0)
        acquire();
    else if (strcmp(argv[1], "end-together") == 0)
        end_together();
    else if (strcmp(argv[1], "reduce") == 0)
        reduce();
    else if (strcmp(argv[1], "queue") == 0)
        queue();
    else if (strcmp(argv[1], "offload-chain") == 0)
        offload(1);
    else if (strcmp(argv[1], "offload") == 0)
        offload(0);
    else if (strcmp(argv[1], "overloaded") == 0)
        plant(NULL, mostly_first);
    else if (strcmp(argv[1], "chain") == 0)
        plant_on_data(NULL);
    else if (strcmp(argv[1], "ping-pong") == 0)
        plant_on_data(in_turn);
    starpu_task_wait_for_all();
    starpu_pause();
    print_counts();
    fflush(stdout);
    while (getenv("STAY"))
        pause();
    starpu_resume();
    starpu_shutdown();
    return 0;
}
