"""What the headers do not say. Keys are regular expressions over call names without suffixes."""

# The first match wins. Traces carry these words, so they are part of the format.
CATEGORIES = {
    "cuLaunch(Kernel|KernelEx|Cooperative.*|Grid|GridAsync)?": "launch",
    "cuGraphLaunch": "graph_launch",
    "cuMemcpy.*": "copy",
    "cuMemset.*": "memset",
    ".*Synchronize": "sync",
    "cuGetProcAddress|cuGetExportTable": "lookup",
    "cu(Graphics|GL|EGL|VDPAU).*|.*External(Memory|Semaphore).*|cuIpc.*": "interop",
    "cu(Graph|UserObject).*": "graph",
    "cu(Mem|Array|MipmappedArray|Pointer|Multicast).*": "memory",
    "cuStream.*|cuLaunchHostFunc|cuThreadExchangeStreamCaptureMode": "stream",
    "cuEvent.*": "event",
    "cu(Module|Library|Link|Kernel|Func|Param|Occupancy).*": "module",
    "cu(Ctx|GreenCtx|DevicePrimaryCtx).*": "context",
    "cu(Init|Driver|Dev).*": "device",
    ".*": "other",
}

# See enum api_role.
ROLES = {
    # Pure, and never waits. cuEventQuery and cuStreamQuery are absent: polling is worth seeing.
    "cuGetError(Name|String)|cuDriverGetVersion"
    "|cuDevice(Get|GetCount|GetAttribute|CanAccessPeer|PrimaryCtxGetState)"
    "|cuCtxGet(Current|Device|Id|Flags|ApiVersion|Limit|StreamPriorityRange)"
    "|cu(Func|Kernel)Get(Name|Attribute|ParamInfo)|cuModuleGetLoadingMode"
    "|cuStream(IsCapturing|GetId|GetCtx|GetGreenCtx|GetDevice|GetFlags|GetPriority)"
    "|cuPointerGetAttributes?|cuGraphNodeGetType|cuStreamGetCaptureInfo": "GETTER",
    ".*": "PLAIN",
}

# See enum api_effect. These categories have an effect of their own, and no other call has it.
CATEGORY_EFFECTS = {
    "launch": "ENQUEUES_KERNEL",
    "graph_launch": "ENQUEUES_GRAPH",
    "copy": "ENQUEUES_COPY",
    "memset": "ENQUEUES_FILL",
}

# The effects of the other calls. The first match wins.
EFFECTS = {
    "cuLaunchHostFunc|cuStreamAddCallback": "ENQUEUES_CALLBACK",
    "cuEventRecord(WithFlags)?": "RECORDS_EVENT",
    "cuStreamWaitEvent": "ENQUEUES_EVENT_WAIT",
    r"cuStreamWaitValue\d+": "ENQUEUES_VALUE_WAIT",
    "cuStreamSynchronize": "WAITS_FOR_STREAM",
    "cuCtxSynchronize": "WAITS_FOR_CONTEXT",
    "cuEventSynchronize": "WAITS_FOR_EVENT",
    "cuStreamQuery": "QUERIES_STREAM",
    "cuEventQuery": "QUERIES_EVENT",
    # Stream-ordered allocation neither waits nor goes to the operating system, as a rule.
    "cuMem.*Async": "NO_EFFECT",
    "cuMem(Alloc.*|HostAlloc|HostRegister|Create|Map|SetAccess)": "ALLOCATES",
    "cu(Mipmapped)?Array(3D)?Create": "ALLOCATES",
    "cuMem(Free.*|HostUnregister|Release|Unmap|PoolTrimTo)": "FREES",
    "cu(Mipmapped)?ArrayDestroy": "FREES",
    "cu((Module|Library)Load.*|Link.*|FuncLoad|GraphInstantiate.*)": "LOADS_CODE",
    "cu((Module|Library)Unload|KernelGetFunction|LibraryGetModule)": "MANAGES_CODE",
    "cuModuleGetFunction|cuLibraryGetKernel": "FINDS_FUNCTION",
    "cuStreamCreate.*": "CREATES_STREAM",
    "cuDevicePrimaryCtxRetain": "RETAINS_CONTEXT",
    "cuCtxCreate.*": "CREATES_CONTEXT",
    "cuCtxSetCurrent": "SETS_CONTEXT",
    "cuCtxPushCurrent": "PUSHES_CONTEXT",
    "cuCtxPopCurrent": "POPS_CONTEXT",
    ".*": "NO_EFFECT",
}

# Calls that return only when the device has done something.
BLOCKS = [".*Synchronize", "cuMem(cpy|set)(?!.*Async).*"]

# Calls that programs make to find something out, expecting errors: those that find a function,
# and those below that have no effect.
MAY_FAIL = ["cu(Init|.*Get.*|.*Query.*|.*Release|.*IsCapturing|CtxEnablePeerAccess)"]

# Errors after which the context or the process cannot go on. These must be exactly the errors
# whose description in cuda.h matches DEVICE_FAULT_WORDING.
DEVICE_FAULT_WORDING = "must be terminated|must be destroyed|uncorrectable"
DEVICE_FAULTS = [
    "CUDA_ERROR_(ECC|NVLINK)_UNCORRECTABLE",
    "CUDA_ERROR_(CONTAINED|MPS_CLIENT_TERMINATED|EXTERNAL_DEVICE)",
    "CUDA_ERROR_((ILLEGAL|MISALIGNED)_ADDRESS|INVALID_ADDRESS_SPACE|TENSOR_MEMORY_LEAK)",
    "CUDA_ERROR_(ILLEGAL_INSTRUCTION|INVALID_PC|HARDWARE_STACK_ERROR)",
    "CUDA_ERROR_(ASSERT|LAUNCH_FAILED|LAUNCH_TIMEOUT)",
]

# Calls that put something in a stream, and so can be captured.
ENQUEUES = [
    ".*Async|cuLaunch.*|cuGraphLaunch",
    "cuEventRecord.*|cuStream(WaitEvent|AddCallback|(Wait|Write)Value.*|BatchMemOp)",
]

# Parameters whose names are taken by arguments that cutrace adds (src/format/schema.h).
RENAMED = {"symbol": "name", "result": "groups", "kernel": "hKernel"}

# The keys below are "call.parameter". A pointer to const is an input and any other an output,
# unless it is listed here.
INPUTS = [
    r"cu(ModuleLoadDataEx|Link.*|LibraryLoad.*)\.(options|jitOptions|libraryOptions)",
    r"cuCtxCreate\.(ctxCreateParams|paramsArray)",
    r"cuMemcpy.*\.(dsts|srcs|sizes|attrs|attrsIdxs|attr|opList|op)",
    r"cuMem.*BatchAsync\.(dptrs|sizes|prefetchLocs|prefetchLocIdxs)",
    r"cuMemBatchDecompressAsync\.paramsArray",
    r"cuMemMapArrayAsync\.mapInfoList",
    r"cuMem.*\.location",
    r"cu(MemRange|Pointer)GetAttributes\.(dataSizes|attributes)",
    r"cuStreamUpdateCaptureDependencies\.dependencies",
    r"cuStreamBatchMemOp\.paramArray",
    r"cuLaunchCooperativeKernelMultiDevice\.launchParamsList",
    r"cuGraph(AddNode|NodeSetParams|ExecNodeSetParams)\.nodeParams",
    r"cuTexRefSetBorderColor\.pBorderColor",
    r"cuGraphics(Map|Unmap)Resources\.resources",
    r"cuDevResourceGenerateDesc\.resources",
    r"cuCheckpointProcess.*\.args",
]

# Shown as an address: the pointee is opaque, or choices.py gives its type.
OPAQUE = [
    r".*\.(kernelParams|extra|optionValues|jitOptionsValues|libraryOptionValues)",
    r"cu(MemRange|Pointer)GetAttributes\.data",
    r"cuDeviceGetLuid\.luid",
    r"cuGraphInstantiate\.logBuffer",
    r"cuLogsDumpToMemory\.buffer",
    r"cuTensorMap.*\.(tensorMap|pixelBoxLowerCorner|pixelBoxUpperCorner)",
    r"cuStreamGetCaptureInfo\.(dependencies_out|edgeData_out)",
    r"cuStreamBeginCaptureToCig\.streamCigCaptureParams",
]

# An array's length: a number, or the first of these parameters that the call has, perhaps less 1.
LENGTHS: dict[str, str | int] = {
    r"cuDeviceGet(Name|PCIBusId)\.(name|pciBusId)": "len",
    r"cuDeviceGet.*AtomicCapabilities\.(capabilities|operations)": "count",
    r"cuCtxCreate\.paramsArray": "numParams",
    r".*\.(options|jitOptions)": "numOptions numJitOptions",
    r".*\.libraryOptions": "numLibraryOptions",
    r"cu(Module|Library)Enumerate.*\.(functions|kernels)": "numFunctions numKernels",
    r"cuMem.*BatchAsync\.(dsts|srcs|sizes|dptrs)": "count",
    r"cuMemcpyBatchAsync\.(attrs|attrsIdxs)": "numAttrs",
    r"cuMemcpy3DBatchAsync\.opList": "numOps",
    r"cuMem.*BatchAsync\.(prefetchLocs|prefetchLocIdxs)": "numPrefetchLocs",
    r"cu(Mem|Stream|Graphics).*\.(paramsArray|paramArray|mapInfoList|desc|map|resources)": "count",
    r"cu(MemRange|Pointer)GetAttributes\.(dataSizes|attributes)": "numAttributes",
    r"cu(Graph|Stream).*\.(dependencies|dependencyData|from|to|edgeData|dependentNodes)": (
        "numDependencies numEdges numDependentNodes"
    ),
    r"cuGraphGet(Root)?Nodes\.(nodes|rootNodes)": "numNodes numRootNodes",
    r".*ExternalSemaphoresAsync\.(extSemArray|paramsArray)": "numExtSems",
    r"cuLaunchCooperativeKernelMultiDevice\.launchParamsList": "numDevices",
    r"cuTexRef[GS]etBorderColor\.pBorderColor": 4,
    r"cuTensorMap.*\.(globalDim|boxDim|elementStrides)": "tensorRank",
    r"cuTensorMap.*\.globalStrides": "tensorRank-1",
    r"cuDevSmResourceSplit.*\.(result|groupParams)": "nbGroups",
    r"cuDevResourceGenerateDesc\.resources": "nbResources",
    r"cuGLGetDevices\.pCudaDevices": "cudaDeviceCount",
}

# Arrays that a structure points to: structure -> (pointer field, length field).
NESTED_ARRAYS = {"CUlaunchConfig": ("attrs", "numAttrs")}

# Integers that hold flags: "call.parameter" or "structure.field" -> an enum or a macro prefix.
FLAGS = {
    r"cu(Ctx(Create|[GS]etFlags)|DevicePrimaryCtx.*|(GL|VDPAU)CtxCreate)\.[fF]lags": "CUctx_flags",
    r"cu(GreenCtx)?Stream(Create.*|GetFlags)\.[fF]lags": "CUstream_flags",
    r"cuEventCreate.*\.[fF]lags": "CUevent_flags",
    r"cuEventRecordWithFlags\.flags": "CUevent_record_flags",
    r"cuStreamWaitEvent\.Flags": "CUevent_wait_flags",
    r"cuStreamWaitValue\d+\.flags|CUstreamMemOpWaitValueParams\.flags": "CUstreamWaitValue_flags",
    r"cuStreamWriteValue\d+\.flags|CUstreamMemOpWriteValueParams\.flags": (
        "CUstreamWriteValue_flags"
    ),
    r"cuStreamUpdateCaptureDependencies\.flags": "CUstreamUpdateCaptureDependencies_flags",
    r"cu(MemAllocManaged|StreamAttachMemAsync)\.flags": "CUmemAttach_flags",
    r"cuMemHost(Alloc|GetFlags)\.p?Flags": "CU_MEMHOSTALLOC_",
    r"cuMemHostRegister\.Flags": "CU_MEMHOSTREGISTER_",
    r"cuIpcOpenMemHandle\.Flags": "CUipcMem_flags",
    r"cuMemGetAccess\.flags": "CUmemAccess_flags",
    r"cuMemGetHandleForAddressRange\.flags": "CUmemRangeFlags",
    r"cuOccupancy.*\.flags": "CUoccupancy_flags",
    r"cuLaunchCooperativeKernelMultiDevice\.flags": "CUDA_COOPERATIVE_LAUNCH_",
    r"cuLaunchHostFunc\.syncMode": "CUhostTaskSyncMode",
    r"cuGraph(InstantiateWithFlags|ExecGetFlags)\.flags|CUDA_GRAPH_INSTANTIATE_PARAMS\.flags": (
        "CUgraphInstantiate_flags"
    ),
    r"cuGraphDebugDotPrint\.flags": "CUgraphDebugDot_flags",
    r"cuGraphConditionalHandleCreate\.flags": "CU_GRAPH_COND_",
    r"cuUserObjectCreate\.flags": "CUuserObject_flags",
    r"cuGraphRetainUserObject\.flags": "CUuserObjectRetain_flags",
    r"cuGetProcAddress\.flags": "CUdriverProcAddress_flags",
    r"cuGreenCtxCreate\.flags": "CUgreenCtxCreate_flags",
    r"cuDevSmResourceSplitByCount\.flags": "CUdevSmResourceSplitByCount_flags",
    r"cuDeviceGetNvSciSyncAttributes\.flags": "CUDA_NVSCISYNC_ATTR_",
    r"cuTexRef[GS]etFlags\.p?Flags|CUDA_TEXTURE_DESC\.flags": "CU_TRSF_",
    r"cuTexRefSet(Mipmapped)?Array\.Flags": "CU_TRSA_",
    r"cuGraphicsGLRegister.*\.Flags": "CUgraphicsRegisterFlags",
    r"cuGraphics(ResourceSetMapFlags|(EGL|VDPAU)Register.*)\.flags": "CUgraphicsMapResourceFlags",
    r"cuGLSetBufferObjectMapFlags\.Flags": "CUGLmap_flags",
    r"cuEGLStreamConsumerConnectWithFlags\.flags": "CUeglResourceLocationFlags",
    r"CUDA_ARRAY3D_DESCRIPTOR(_v1)?\.Flags": "CUDA_ARRAY3D_",
    r"(CUmemcpyAttributes|CUDA_MEMCPY3D_BATCH_OP)\.flags": "CUmemcpyFlags",
    r"CUDA_EXTERNAL_MEMORY_HANDLE_DESC\.flags": "CUDA_EXTERNAL_MEMORY_",
    r"CUmulticastObjectProp\.handleTypes": "CUmemAllocationHandleType",
}

# Unions: structure -> (selecting field, member -> the selector's values, by their endings).
# A union of several members that is not listed here is left out.
UNIONS = {
    "CUlaunchAttribute": (
        "id",
        {
            "accessPolicyWindow": "ACCESS_POLICY_WINDOW",
            "cooperative": "COOPERATIVE",
            "syncPolicy": "SYNCHRONIZATION_POLICY",
            "clusterDim": "ATTRIBUTE_CLUSTER_DIMENSION",
            "clusterSchedulingPolicyPreference": "CLUSTER_SCHEDULING_POLICY_PREFERENCE",
            "programmaticStreamSerializationAllowed": "PROGRAMMATIC_STREAM_SERIALIZATION",
            "programmaticEvent": "PROGRAMMATIC_EVENT",
            "launchCompletionEvent": "LAUNCH_COMPLETION_EVENT",
            "priority": "PRIORITY",
            "memSyncDomainMap": "MEM_SYNC_DOMAIN_MAP",
            "memSyncDomain": "MEM_SYNC_DOMAIN",
            "preferredClusterDim": "PREFERRED_CLUSTER_DIMENSION",
            "deviceUpdatableKernelNode": "DEVICE_UPDATABLE_KERNEL_NODE",
            "sharedMemCarveout": "PREFERRED_SHARED_MEMORY_CARVEOUT",
            "nvlinkUtilCentricScheduling": "NVLINK_UTIL_CENTRIC_SCHEDULING",
            "portableClusterSizeMode": "PORTABLE_CLUSTER_SIZE_MODE",
            "sharedMemoryMode": "SHARED_MEMORY_MODE",
        },
    ),
    "CUDA_RESOURCE_DESC": (
        "resType",
        {
            "array": "TYPE_ARRAY",
            "mipmap": "MIPMAPPED_ARRAY",
            "linear": "LINEAR",
            "pitch2D": "PITCH2D",
        },
    ),
    "CUmemcpy3DOperand": ("type", {"ptr": "POINTER", "array": "ARRAY"}),
    "CUgraphNodeParams": (
        "type",
        {
            "kernel": "KERNEL",
            "memcpy": "MEMCPY",
            "memset": "MEMSET",
            "host": "HOST",
            "graph": "TYPE_GRAPH",
            "eventWait": "WAIT_EVENT",
            "eventRecord": "EVENT_RECORD",
            "alloc": "MEM_ALLOC",
            "free": "MEM_FREE",
            "conditional": "CONDITIONAL",
        },
    ),
    "CUstreamBatchMemOpParams": (
        "operation",
        {
            "waitValue": "WAIT_VALUE_32 WAIT_VALUE_64",
            "writeValue": "WRITE_VALUE_32 WRITE_VALUE_64",
            "flushRemoteWrites": "FLUSH_REMOTE_WRITES",
            "memoryBarrier": "BARRIER",
        },
    ),
    "CUDA_EXTERNAL_MEMORY_HANDLE_DESC": ("type", {"fd": "OPAQUE_FD"}),
    "CUDA_EXTERNAL_SEMAPHORE_HANDLE_DESC": ("type", {"fd": "OPAQUE_FD SEMAPHORE_FD"}),
    "CUdevResource": ("type", {"sm": "TYPE_SM"}),
}

# Drivers export these, but no header declares them: they are timed and not decoded.
UNDECLARED = [
    "cuDriverGetGpuCodeIsaVersion",
    "cuEGLApiInit",
    "cuMemGetAttribute",
    "cuMemGetAttribute_v2",
]
