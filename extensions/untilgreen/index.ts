// What pi loads. It lists an extension by the name of its folder.
export { default } from "../pi.ts";
