// Add this to an object to declare its markers. policies maps each field's path to an image policy.
function(policies) {
  metadata+: { annotations+: { 'fluxcd.io/markers': std.manifestJsonMinified(policies) } },
}
