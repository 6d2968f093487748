// Uploads and downloads PJRT buffers, and keeps variables in them.
#include "xla/buffers.h"

PJRT_Buffer *buffer_upload(const Xla *xla, LocalDevice to, Type type, const void *data, bool is_sharded) {
    static const PJRT_Buffer_Type element_types[] = {[F32] = PJRT_Buffer_Type_F32,
                                                     [BF16] = PJRT_Buffer_Type_BF16,
                                                     [I32] = PJRT_Buffer_Type_S32,
                                                     [BOOL] = PJRT_Buffer_Type_PRED,
                                                     [I8] = PJRT_Buffer_Type_S8};
    size_t offset = is_sharded ? to.replica * type_bytes(type) : 0;
    PJRT_ARGUMENTS(send, Client_BufferFromHostBuffer, .client = xla->client, .device = to.device,
                   .data = (const char *)data + offset, .type = element_types[type.dtype], .dims = type.dims,
                   .num_dims = type.rank, .host_buffer_semantics = PJRT_HostBufferSemantics_kImmutableOnlyDuringCall);
    if (!PJRT_CALL(xla->api, Client_BufferFromHostBuffer, &send)) return NULL;
    if (send.done_with_host_buffer) (void)PJRT_DO(xla->api, Event_Destroy, .event = send.done_with_host_buffer);
    return send.buffer;
}

bool buffer_start_download(const Xla *xla, PJRT_Buffer *buffer, Type type, void *data, PJRT_Event **done) {
    // A TPU may keep a tensor's axes in another order, so we ask for row-major. XLA lists axes from the fastest-moving.
    int64_t minor_to_major[MAX_RANK];
    for (int i = 0; i < type.rank; i++) minor_to_major[i] = type.rank - 1 - i;
    PJRT_WITH_SPARE(PJRT_Buffer_MemoryLayout) layout = {0};
    layout.value = (PJRT_Buffer_MemoryLayout){
        .struct_size = PJRT_Buffer_MemoryLayout_STRUCT_SIZE,
        .type = PJRT_Buffer_MemoryLayout_Type_Tiled,
        .tiled = {.struct_size = PJRT_Buffer_MemoryLayout_Tiled_STRUCT_SIZE,
                  .minor_to_major = minor_to_major,
                  .minor_to_major_size = type.rank},
    };
    PJRT_ARGUMENTS(receive, Buffer_ToHostBuffer, .src = buffer, .host_layout = &layout.value, .dst = data,
                   .dst_size = type_bytes(type));
    bool ok = PJRT_CALL(xla->api, Buffer_ToHostBuffer, &receive);
    *done = receive.event;
    return ok;
}

void buffer_destroy(const Xla *xla, PJRT_Buffer *buffer) {
    if (buffer) (void)PJRT_DO(xla->api, Buffer_Destroy, .buffer = buffer);
}

void xla_release(Variable *variable) {
    if (!variable->storage) return;
    const Xla *xla = (Xla *)variable->device;
    for (size_t local = 0; local < xla->local.count; local++) buffer_destroy(xla, variable_buffers(variable)[local]);
    free(variable->storage);
    variable->storage = NULL;
}

// Gives a variable that has no storage a buffer on each local device, or else leaves it with none.
static bool upload_variable(Variable *variable, const void *data, bool is_sharded) {
    const Xla *xla = (Xla *)variable->device;
    PJRT_Buffer **buffers = NEW(PJRT_Buffer *, xla->local.count);
    variable->storage = buffers;
    for (size_t local = 0; local < xla->local.count; local++) {
        buffers[local] = buffer_upload(xla, xla->local.items[local], variable->type, data, is_sharded);
        if (!buffers[local]) {
            xla_release(variable);
            return false;
        }
    }
    return true;
}

bool xla_write(Variable *variable, const void *data) {
    xla_release(variable);
    if (data) return upload_variable(variable, data, variable->is_sharded);

    size_t bytes = type_bytes(variable->type);
    void *zeros = pages_new(bytes); // one replica's worth, which each of them gets
    if (!zeros) return false;
    bool ok = upload_variable(variable, zeros, false);
    pages_free(zeros, bytes);
    return ok;
}

bool xla_read(const Variable *variable, void *data) {
    const Xla *xla = (Xla *)variable->device;
    PJRT_Event *done;
    if (!buffer_start_download(xla, variable_buffers(variable)[0], variable->type, data, &done)) return false;
    return pjrt_await(xla->api, done);
}
