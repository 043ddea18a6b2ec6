"""The jobs by name. The command line and the review pages find a job's parts through it."""

ESTIMATORS = {
    "leaves": "NoisyLeafClassifier",
    "individuals": "IndividualMatcher",
    "birds": "BirdCallDetector",
    "events": "FrameEventDetector",
    "boxes": "BoxCropper",
}
