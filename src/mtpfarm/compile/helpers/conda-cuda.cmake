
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
