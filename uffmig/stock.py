"""The plugins that shipped with TensorRT. Their definitions fix their outputs, whatever subgraph they replaced."""

STOCK_PLUGINS = frozenset(
    {
        *("BatchedNMS_TRT", "BatchedNMSDynamic_TRT", "BatchTilePlugin_TRT", "Clip_TRT", "CropAndResize"),
        *("CropAndResizeDynamic", "CustomClipPlugin", "DetectionLayer_TRT", "FlattenConcat_TRT", "GridAnchor_TRT"),
        *("GridAnchorRect_TRT", "InstanceNormalization_TRT", "LReLU_TRT", "NMS_TRT", "NMSDynamic_TRT"),
        *("Normalize_TRT", "PriorBox_TRT", "Proposal", "ProposalDynamic", "ProposalLayer_TRT", "PyramidROIAlign_TRT"),
        *("Region_TRT", "Reorg_TRT", "ResizeNearest_TRT", "SpecialSlice_TRT"),
    }
)
