import styled from "@emotion/styled";

const Note = styled.p({color: "rgb(0, 0, 200)"});

export default function Almanac() {
    return <><h1>Almanac</h1><Note>Prune in winter</Note></>;
}
