// Chooses the reader for a file of tensors.
#include "formats/tensors.h"

#include "formats/safetensors.h"
#include "formats/torch.h"

bool tensors_add_file(TensorSet *set, const char *path) {
    Slice contents;
    if (!tensors_map_file(set, path, &contents)) return false;
    bool has_json_header = contents.size > 8 && contents.data[8] == '{'; // after safetensors' 8 bytes of length
    bool is_torch = !has_json_header && !ends_with(path, ".safetensors");
    bool ok = is_torch ? torch_read_tensors(contents, set) : safetensors_read(contents, set);
    if (!ok) return fail_in("%s", path);
    return true;
}
