
# The rest is for a toolchain that holds nvcc.
file(GLOB cuda_root "${prefix}/targets/*")
set(CUDAToolkit_ROOT "${cuda_root}")
list(APPEND CMAKE_FIND_ROOT_PATH "${cuda_root}")
set(CMAKE_CUDA_COMPILER "${prefix}/bin/nvcc")
set(CMAKE_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
# Or the search for the toolkit runs nvcc with the machine's own gcc, which may be absent.
set(CUDAToolkit_CUDA_HOST_COMPILER "${CMAKE_CXX_COMPILER}")
# CMake learns nvcc's folders from what a trial prints, and ccache would replay another workspace's.
get_property(is_trial GLOBAL PROPERTY IN_TRY_COMPILE)
if(NOT is_trial)
    # That option names the workspace. The host compiler's headers, which ccache hashes, stand for it.
    set(CMAKE_CUDA_COMPILER_LAUNCHER ccache "ignore_options=-ccbin=*")
endif()
# nvcc writes the names of its temporary files, process ids and all, into the symbol table.
string(APPEND CMAKE_MODULE_LINKER_FLAGS_INIT " -Wl,--strip-all -Wl,--no-undefined")

# nvcc names a file's private symbols after its whole path, and after its first public definition.
# Where it has none, the time and a process id stand in. So each file gets one, and a fixed path.
file(CONFIGURE OUTPUT "${workspace}/same-names.h" CONTENT [[
#pragma weak mtpfarm_unit
extern "C" { __attribute__((visibility("hidden"))) int mtpfarm_unit = 0; }
]])
set(CMAKE_CUDA_FLAGS_INIT
    "-Xcudafe=--orig_src_path_name=source -include \"${workspace}/same-names.h\"")

# Most of nvcc's time goes into the PTX, so 86 is assembled from that of 80 while ggml's code for
# both is the same. Asking the card itself, as `info.cc`, makes no difference between them.
set(architectures "$CACHE{CMAKE_CUDA_ARCHITECTURES}")
if(NOT is_trial AND "80-real" IN_LIST architectures AND "86-real" IN_LIST architectures)
    set(code_for_86 "")
    file(GLOB_RECURSE cuda_sources "${CMAKE_SOURCE_DIR}/ggml/src/ggml-cuda/*.cu*")
    foreach(cuda_source IN LISTS cuda_sources)
        file(STRINGS "${cuda_source}" lines REGEX "_GA10X|[<>=] *8[1-6]0")
        list(FILTER lines EXCLUDE REGEX "^#define GGML_CUDA_CC_|info\\.cc [!=]= GGML_CUDA_CC_")
        string(APPEND code_for_86 "${lines}")
    endforeach()
    if(NOT code_for_86)
        list(REMOVE_ITEM architectures 86-real)
        set(CMAKE_CUDA_ARCHITECTURES "${architectures}")
        string(APPEND CMAKE_CUDA_FLAGS_INIT " --generate-code=arch=compute_80,code=sm_86")
    endif()
endif()

# nvcc 13.2.51 drops the masks of bytes 0 and 2 in such code for some architectures, and quantised
# models then give garbage. No audit of the finished plugin can see that.
get_property(nvcc_is_checked GLOBAL PROPERTY MTPFARM_NVCC_IS_CHECKED)
if(NOT is_trial AND NOT nvcc_is_checked)
    set_property(GLOBAL PROPERTY MTPFARM_NVCC_IS_CHECKED ON)
    file(WRITE "${CMAKE_BINARY_DIR}/masks.cu" [[
__device__ unsigned grid[512];
extern "C" __global__ void look_up(const unsigned short *__restrict__ halves,
                                   const unsigned char *__restrict__ ninth, unsigned *found) {
    const int packed = halves[0] | halves[1] << 16, bits = *ninth;
    const unsigned char *each = (const unsigned char *) &packed;
    for (int n = 0; n < 4; n++) found[n] = grid[each[n] | (bits << (8 - n) & 256)];
}
]])
    foreach(architecture IN LISTS CMAKE_CUDA_ARCHITECTURES)
        string(REPLACE "-real" "" architecture "${architecture}")
        execute_process(
            COMMAND "${CMAKE_CUDA_COMPILER}" -ccbin "${CMAKE_CXX_COMPILER}" -O3 -ptx
                "-arch=compute_${architecture}" masks.cu -o masks.ptx
            WORKING_DIRECTORY "${CMAKE_BINARY_DIR}"
            RESULT_VARIABLE nvcc_status ERROR_VARIABLE nvcc_errors)
        if(nvcc_status)
            message(FATAL_ERROR "nvcc cannot compile for ${architecture}:\n ${nvcc_errors}")
        endif()
        file(STRINGS "${CMAKE_BINARY_DIR}/masks.ptx" masks REGEX "and\\.b(16|32).*, 255")
        list(LENGTH masks mask_count)
        if(mask_count LESS 2)
            message(FATAL_ERROR "nvcc miscompiles for ${architecture}: it drops a byte's mask.\n"
                "Lock another version of it.")
        endif()
    endforeach()
endif()
