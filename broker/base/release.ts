export const RELEASE = "0.2.0";
